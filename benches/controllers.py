"""Synthetic training data for the explainer."""

from pathlib import Path
from typing import Any

import numpy as np

PARTS = "embeddings", "actions", "concept_scores"


def generate_controller(states: int, width: int, concepts: int, actions: int) -> list[Any]:
    """Embeddings, actions and noisy concept scores that all depend on a few hidden causes."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(states, concepts + 4)).astype(np.float32)
    embeddings = np.tanh(causes @ rng.normal(0, concepts**-0.5, (concepts + 4, width)).astype(np.float32))
    taken = (embeddings @ rng.normal(size=(width, actions))).argmax(axis=1)
    return [embeddings, taken, causes[:, :concepts] + rng.normal(0, 0.5, (states, concepts)).astype(np.float32)]


def write_controller(directory: Path, states: int, width: int, concepts: int, actions: int) -> Path:
    directory /= f"{states:,} × {width}, K = {concepts}, {actions} actions"
    directory.mkdir()
    for part, values in zip(PARTS, generate_controller(states + 2000, width, concepts, actions), strict=True):
        np.save(directory / f"train_{part}.npy", values[:states])
        np.save(directory / f"test_{part}.npy", values[states:])
    train, test = ("".join(f'{part} = "{split}_{part}.npy"\n' for part in PARTS) for split in ("train", "test"))
    (directory / "config.toml").write_text(f"[explainer]\n{train}[explainer.test]\n{test}")
    return directory
