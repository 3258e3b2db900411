"""Times ccgpu and the peer on the same data, in one run, and prints a Markdown table.

    cargo build --release && python benches/compare.py [--gpu] [targets|sweep]

Times are medians with the data in memory. `process` is all of `ccgpu run --only JOB`, against the
fastest peer's np.load and compute. `differs by` is the largest difference between their answers.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peer

BINARY = Path(__file__).parent.parent / "target/release/ccgpu"
SPECTRAL = ("kappa", "tau_star", "curve")
SHAPLEY = ("shapley_global",)
# Past these the peer takes minutes.
PEER_SHAPLEY_LIMIT = 20
DIRECT_CURVE_LIMIT = 4096


class Shape(NamedTuple):
    rows: int
    dims: int
    concepts: int
    jobs: tuple[str, ...] = SPECTRAL
    decay: float = 0.6
    dtype: str = "float32"
    shapley: str = "exact"

    def __str__(self) -> str:
        notes = [f"decay {self.decay}"] * (self.decay != 0.6) + [self.dtype] * (self.dtype != "float32")
        notes += [self.shapley] * (self.shapley != "exact")
        return ", ".join([f"{self.rows:,} × {self.dims:,}", f"K = {self.concepts:,}", *notes])


SUITES = {
    "targets": [
        Shape(5000, 3096, 16, SPECTRAL + SHAPLEY),
        Shape(5000, 3096, 20, SHAPLEY),
        Shape(5000, 3096, 30, SHAPLEY),
        Shape(5000, 1024, 256, SHAPLEY, shapley="sampled"),
        Shape(200_000, 768, 16),
        Shape(20_000, 768, 16),
    ],
    "sweep": [
        Shape(200, 32, 4, SPECTRAL + SHAPLEY),
        Shape(1_000_000, 48, 8),
        Shape(700, 12_288, 12),
        Shape(7777, 1237, 1),
        Shape(7777, 1237, 23, decay=0.0),
        Shape(7777, 1237, 23, decay=1.2),
        Shape(50_000, 1024, 10, dtype="float16"),
        Shape(10_000, 2048, 100),
        Shape(6000, 1536, 1000),
    ],
}


def generate(shape: Shape) -> tuple[Any, Any]:
    """Embedding-like data: a power-law spectrum, a large mean, and concepts near the data."""
    rng, dims = np.random.default_rng(0), shape.dims
    latent = min(dims, 4096)
    mix = rng.standard_normal((latent, dims), dtype=np.float32)
    mix *= (np.arange(2, latent + 2, dtype=np.float32) ** -shape.decay)[:, None] / dims**0.5
    mean = rng.standard_normal(dims, dtype=np.float32) / dims**0.5 * 3
    z = rng.standard_normal((shape.rows + shape.concepts, latent), dtype=np.float32) @ mix + mean
    return z[: shape.rows].astype(shape.dtype), z[shape.rows :]


def timed(work: Callable[[], Any], max_seconds: float = 4) -> tuple[float, Any]:
    """The median seconds of up to nine runs after a warm-up, within about `max_seconds`, and the result."""
    times: list[float] = []
    while len(times) < 10 and sum(times) < max_seconds:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    # OpenBLAS's threads spin for a while after a call, and would slow whatever is timed next.
    time.sleep(0.3 if peer.xp is np else 0)
    return statistics.median(times[1:] or times), result


def run_ccgpu(*arguments: str | Path) -> Any:
    return json.loads(subprocess.run([BINARY, *arguments, "--json"], check=True, capture_output=True).stdout)


def measure(shape: Shape, job: str, directory: Path, backend: str) -> list[str]:
    def load() -> list[Any]:
        return [peer.xp.asarray(np.load(directory / name)) for name in ("z.npy", "c.npy")]

    arguments = directory / "config.toml", "--only", job, "--backend", backend
    timing = run_ccgpu("bench", *arguments)["timings"][0]
    ours = timing["warm_seconds"] or timing["cold_seconds"]
    process, report = timed(lambda: run_ccgpu("run", *arguments), 1 if backend == "gpu" else 4)
    cells = [str(shape), job, f"{1e3 * ours:,.2f}"]
    if job in SHAPLEY and shape.concepts > PEER_SHAPLEY_LIMIT:
        return [*cells, "", "", f"{1e3 * process:,.0f}", ""]

    def solve(method: Callable[..., list[float]], z: Any, c: Any) -> list[float]:
        return method(z.astype(np.float32, copy=False), c)

    data = load()
    methods = dict(peer.JOBS[job])
    if job == "curve" and shape.dims > DIRECT_CURVE_LIMIT:
        del methods["direct"]
    peers = {style: timed(partial(solve, method, *data)) for style, method in methods.items()}
    fastest, answer = min(peers.values())
    found = report[job]["kappa"][:-1] if job == "curve" else report[job]
    # Two points of a curve may fall on the boundary between axes, and round to either side.
    difference = np.sort(np.abs(np.subtract(found, answer)))[-3 if job == "curve" else -1]
    against = {style: f"{1e3 * seconds:,.2f} ({seconds / ours:.1f}×)" for style, (seconds, _) in peers.items()}
    cells += [against.get("direct", ""), against[min(peers, key=peers.__getitem__)]]
    return [*cells, f"{1e3 * process:,.0f} ({(timed(load, 1)[0] + fastest) / process:.1f}×)", f"{difference:.0e}"]


@contextmanager
def save_shape(shape: Shape) -> Iterator[Path]:
    """A temporary directory with the shape's data and its config.toml."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for file, values in zip(("z.npy", "c.npy"), generate(shape), strict=True):
            np.save(directory / file, values)
        data = '[data]\nrepresentations = "z.npy"\nconcepts = "c.npy"\n'
        (directory / "config.toml").write_text(f'{data}[analysis]\nshapley = "{shape.shapley}"\n')
        yield directory


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


def compare_shapes(shapes: list[Shape], backend: str) -> None:
    print_header("Input", "Job", "ccgpu, ms", "direct peer", "fastest peer", "process", "differs by")
    for shape in shapes:
        with save_shape(shape) as directory:
            for job in shape.jobs:
                print_row(*measure(shape, job, directory, backend))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="targets")
    parser.add_argument("--gpu", action="store_true", help="compare the gpu back end with CuPy")
    options = parser.parse_args()
    if options.gpu:
        peer.use_gpu()
    compare_shapes(SUITES[options.suite], "gpu" if options.gpu else "cpu")


if __name__ == "__main__":
    main()
