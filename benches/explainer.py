"""Times the explainer, the text embeddings and the Python package beside their peers, in one run.

    pip install . torch sentence-transformers "dask[distributed]" && cargo build --release
    python benches/explainer.py [training] [reading] [embedding] [python] [dask] [--data FOLDER...]

A FOLDER has a config.toml, and the arrays {train,test}_{embeddings,actions}.npy and train_concept_scores.npy.
"""

import argparse
import pickle
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ccgpu
import compare
import numpy as np
import peer_explainer
from compare import Shape, generate, timed
from controllers import PARTS, generate_controller, write_controller

CPU = "--backend", "cpu"


def training(scratch: Path, folders: list[Path]) -> None:
    shapes = (400, 16, 4, 2), (10_000, 256, 24, 8), (50_000, 128, 16, 6)
    print("| Data | Fidelity | Rust, s | Python | CLI | Published | Short PyTorch |\n" + "|---" * 7 + "|")
    for folder in folders + [write_controller(scratch, *shape) for shape in shapes]:
        train = [np.load(folder / f"train_{part}.npy") for part in PARTS]
        test = np.load(folder / "test_embeddings.npy"), np.load(folder / "test_actions.npy")
        command = "explainer", "train", folder / "config.toml", "--out", scratch / "model"
        process, report = timed(partial(compare.run_ccgpu, *command, *CPU))
        call = timed(partial(ccgpu.Explainer(backend="cpu").fit, train[0], train[1], train[2], test=test))[0]
        rust = statistics.median(compare.run_ccgpu(*command, *CPU)["seconds"] for _ in range(3))
        cells = [folder.name, f"{report['fidelity']:.3f}", f"{rust:.3f}", f"{call:.3f}", f"{process:.3f}"]
        for is_published in True, False:
            seconds, explain = timed(partial(peer_explainer.train, train[0], train[1], train[2], is_published))
            cells.append(f"{seconds:.2f} ({seconds / rust:.1f}×), {np.mean(explain(test[0])[0] == test[1]):.3f}")
        print(f"| {' | '.join(cells)} |", flush=True)


def reading(scratch: Path, _: list[Path]) -> None:
    """A million states of 64 values, with 10 concepts and a hidden layer."""
    embeddings, actions, scores = generate_controller(1_000_000, 64, 10, 2)
    train = embeddings[:4000], actions[:4000], scores[:4000]
    explainer = ccgpu.Explainer(mapping="hidden", backend="cpu").fit(*train)
    explainer.save(scratch / "model")
    np.save(scratch / "states.npy", embeddings)
    command = "explainer", "predict", scratch / "model", scratch / "states.npy", "--out", scratch / "out"
    works: dict[str, Callable[[], Any]] = {
        "Python, actions": partial(explainer.predict, embeddings),
        "Python, contributions": partial(explainer.contributions, embeddings),
        "CLI, why": partial(compare.run_ccgpu, "explainer", "why", *command[2:4], *CPU),
        "CLI, predict with all arrays written": partial(compare.run_ccgpu, *command, *CPU),
        "PyTorch, contributions": partial(peer_explainer.train(*train, is_published=True), embeddings),
    }
    for name, work in works.items():
        print(f"{name}: {1 / timed(work)[0]:.2f} million states a second", flush=True)


def embedding(scratch: Path, _: list[Path]) -> None:
    """Both sides read the same tokens: these texts fit one window."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    states = (Path(__file__).parent.parent / "assets/bitrate/states.txt").read_text().splitlines()
    distinct = list(dict.fromkeys(states))
    longer = [" ".join(distinct[first : first + 3]) for first in range(0, 600, 3)]
    for texts in distinct[:10], distinct, longer, states:
        (scratch / "texts.txt").write_text("\n".join(texts))
        command = "text", "embed", scratch / "texts.txt", "--out", scratch / "texts.npy"
        process, report = timed(partial(compare.run_ccgpu, *command, *CPU))
        theirs, vectors = timed(partial(model.encode, texts))
        ours, error = report["seconds"], np.abs(vectors - np.load(scratch / "texts.npy")).max()
        print(
            f"{len(texts)} texts, {len(set(texts))} distinct: {ours:.3f} s, or {process:.3f} s as a process,",
            f"against {theirs:.3f} s ({theirs / ours:.1f}×); differs by {error:.0e}",
        )


def python(*_: object) -> None:
    z, c = generate(Shape(5000, 3096, 16))

    def call(z: Any, c: Any, only: str | None, rounds: int) -> Any:
        """The engine's own seconds, and the rest of the call's."""
        times = []
        for _round in range(rounds):
            start = time.perf_counter()
            report = ccgpu.analyze(z, c, only=only, backend="cpu")
            times.append((time.perf_counter() - start, report["seconds"]))
        return np.median([(inner, outer - inner) for outer, inner in times], axis=0)

    # A Rust caller spends this too, in `Concepts::new`.
    concepts = call(z[:10], c, "kappa", 99)[1] - call(z[:10, :20], c[:, :20], "kappa", 99)[1]
    for only, rounds in ("kappa", 99), ("tau_star", 19), (None, 5):
        rust, extra = call(z, c, only, rounds) + [concepts, -concepts]
        print(f"{only or 'all'}: {1e3 * rust:.1f} ms in Rust, and {1e3 * extra:.2f} ms more ({extra / rust:.1%})")


def dask(*_: object) -> None:
    import dask.array as da
    from ccgpu.dask import moments
    from distributed import Client, wait

    z, _concepts = generate(Shape(400_000, 768, 16))
    alone, whole = timed(lambda: ccgpu.Moments("cpu").update(z))
    print(f"One process: {alone:.2f} s; a part pickles to {len(pickle.dumps(whole)) / 1e6:.1f} MB")
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        parts = [da.from_delayed(part, (50_000, 768), z.dtype) for part in client.scatter(np.split(z, 8))]
        blocks = da.concatenate(parts).persist()
        wait(blocks)
        print(f"Two workers, 8 blocks: {timed(lambda: moments(blocks, backend='cpu').compute())[0]:.2f} s")
        centred = blocks - blocks.mean(axis=0)
        print(f"Dask's own centred product: {timed((centred.T @ centred).compute)[0]:.2f} s")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (training, reading, embedding, python, dask)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--data", nargs="+", type=Path, default=[], metavar="FOLDER")
    options = parser.parse_args()
    for job in options.jobs or jobs:
        with tempfile.TemporaryDirectory() as name:
            jobs[job](Path(name), options.data)
