"""From a bitrate controller to its explanation, and on to retraining it on the traces of one concept.

python examples/bitrate/study.py [FOLDER]      # needs NumPy, and `ccgpu` on the PATH
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
from controller import Controller
from simulator import BITRATES, CHUNKS, Floats, Sessions, facts, networks, play

CONCEPT = "Volatile throughput"


def ccgpu(command: str) -> None:
    print(f"\n$ ccgpu {command}", flush=True)
    subprocess.run(["ccgpu", *shlex.split(command)], check=True)


def write_table(name: str, columns: dict[str, Floats]) -> None:
    np.savetxt(name, np.stack(list(columns.values()), 1), "%.6g", ",", header=",".join(columns), comments="")


def record(prefix: str, controller: Controller, traces: Floats) -> Sessions:
    """Saves the controller's embedding and action in each state, and the trace of each."""
    sessions = play(controller, traces)
    np.save(f"{prefix}embeddings.npy", np.concatenate(controller.embed(sessions.observations)))
    np.savetxt(f"{prefix}actions.txt", BITRATES[sessions.actions.ravel()], "%g Mbps")
    np.savetxt(f"{prefix}traces.txt", np.arange(len(traces)).repeat(CHUNKS), "%d")
    return sessions


def explain(controller: Controller, rng: np.random.Generator) -> None:
    write_table("states.csv", facts(record("", controller, networks(rng, 80, volatile_share=0.4))))
    record("test-", controller, networks(rng, 40, volatile_share=0.4))
    ccgpu("text concepts config.toml --out concepts.txt")
    ccgpu("text describe config.toml --out descriptions.txt")
    ccgpu("text embed descriptions.txt --out descriptions.npy")
    ccgpu("text embed concepts.txt --out concept-embeddings.npy")
    ccgpu("run config.toml --out completeness")
    ccgpu("explainer train config.toml --out explainer.safetensors --report training")
    print("\nState 20:", Path("descriptions.txt").read_text().splitlines()[20])
    ccgpu("explainer why explainer.safetensors embeddings.npy --state 20 --out why")


def retrain(controller: Controller, rng: np.random.Generator) -> None:
    """As a control, the same training runs on as many traces that were picked at random."""
    pool, fresh = networks(rng, 300, volatile_share=0.4), networks(rng, 400, volatile_share=0.4)
    record("pool-", controller, pool)
    tag = "explainer tag explainer.safetensors pool-embeddings.npy --traces pool-traces.txt"
    ccgpu(f"{tag} --concept '{CONCEPT}' --out tagged")
    tagged = [int(trace["name"]) for trace in json.loads(Path("tagged/report.json").read_text())["traces"]]
    before = record("fresh-", controller, fresh).qoe
    for name, traces in {"tagged": pool[tagged], "random": pool[: len(tagged)]}.items():
        after = play(controller.trained(rng, traces, steps=60), fresh).qoe
        write_table(f"qoe-{name}.csv", {"trace": np.arange(len(fresh), dtype=float), "before": before, name: after})
        compare = "explainer compare explainer.safetensors fresh-embeddings.npy --traces fresh-traces.txt"
        ccgpu(f"{compare} --metric qoe-{name}.csv --out compare-{name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("target/bitrate-study"))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.folder.exists() and any(arguments.folder.iterdir()) and not (arguments.folder / "state.j2").exists():
        parser.error(f"{arguments.folder} holds other files; choose an empty folder")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in ("config.toml", "state.j2", "own-concepts.txt"):
        shutil.copy(Path(__file__).parent / name, arguments.folder)
    os.chdir(arguments.folder)

    print("Training a controller on networks that are nearly all steady.")
    rng = np.random.default_rng(arguments.seed)
    controller = Controller.random(rng).trained(rng, networks(rng, 300, volatile_share=0.02), steps=200)
    explain(controller, rng)
    retrain(controller, rng)


if __name__ == "__main__":
    main()
