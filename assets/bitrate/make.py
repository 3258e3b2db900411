"""Rebuilds this example: simulates video streaming, describes each state, and embeds the text.

pip install sentence-transformers && python assets/bitrate/make.py
"""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
from sentence_transformers import SentenceTransformer

FOLDER = Path(__file__).parent
STATES = 1200
HISTORY = 8
CHUNK_SECONDS = 4.0
BITRATES = np.array([0.3, 0.75, 1.2, 1.85, 2.85, 4.3])  # Mbit/s


def grade(value: float, limits: list[float], words: list[str]) -> str:
    return words[int(np.searchsorted(limits, value))]


def simulate(rng: np.random.Generator) -> dict[str, Any]:
    """One session under a buffer-based controller, stopped at a random chunk."""
    level, volatility, drift = rng.normal(0.6, 0.8), rng.uniform(0.02, 0.5), rng.normal(0, 0.08)
    complexity, buffer = rng.uniform(0.6, 1.4), 0.0
    rows = []
    for _ in range(rng.integers(2, 30)):
        level += drift + rng.normal(0, volatility / 3)
        throughput = np.exp(level + rng.normal(0, volatility))
        quality = min(int(buffer / 3), len(BITRATES) - 1)
        download = CHUNK_SECONDS * BITRATES[quality] * complexity / throughput
        stall = max(download - buffer, 0.0)
        buffer = min(max(buffer - download, 0.0) + CHUNK_SECONDS, 20.0)
        rows.append((throughput, buffer, quality, stall, complexity))
    names = ["throughput", "buffer", "quality", "stall", "complexity"]
    return dict(zip(names, np.array(rows[-HISTORY:]).T, strict=True))


def describe(state: dict[str, Any]) -> str:
    throughput, buffer, quality = state["throughput"], state["buffer"], state["quality"]
    trends = ["collapsing", "declining", "holding level", "improving", "rising sharply"]
    speed = grade(throughput.mean(), [0.5, 1.2, 3.0], ["very low", "low", "moderate", "high"])
    swing = grade(np.log(throughput).std(), [0.15, 0.35], ["steady", "uneven", "highly volatile"])
    trend = grade(np.log(throughput[-1] / throughput[0]), [-0.9, -0.3, 0.3, 0.9], trends)
    fill = grade(buffer[-1], [5, 10, 17], ["almost empty", "low", "comfortable", "nearly full"])
    flow = grade(buffer[-1] - buffer[-2], [-3, -0.5, 0.5], ["draining fast", "shrinking", "stable", "growing"])
    picture = grade(quality[-1], [1.5, 3.5], ["low", "medium", "high"])
    switches = grade(np.abs(np.diff(quality)).sum(), [0.5, 4.5], ["no", "a few", "frequent"])
    content = grade(state["complexity"][-1], [0.85, 1.15], ["simple", "ordinary", "complex, fast-moving"])
    sentences = [
        "The video has just started." if len(throughput) < HISTORY else "",
        f"Network throughput is {speed}, {swing} and {trend}.",
        f"The playback buffer is {fill} and {flow}.",
        "Playback stalled recently." if state["stall"][1:].any() else "",
        f"Video quality is {picture}, with {switches} switches.",
        f"The upcoming scenes are {content}.",
    ]
    return " ".join(filter(None, sentences))


def main() -> None:
    rng = np.random.default_rng(0)
    states = [describe(simulate(rng)) for _ in range(STATES)]
    names = tomllib.loads((FOLDER / "config.toml").read_text())["data"]["concept_names"]
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    np.save(FOLDER / "representations.npy", model.encode(states).astype(np.float16))
    np.save(FOLDER / "concepts.npy", model.encode(names))
    (FOLDER / "states.txt").write_text("\n".join(states) + "\n")


if __name__ == "__main__":
    main()
