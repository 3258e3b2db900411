"""Everything that needs a card, in under five minutes. It prints Markdown tables, and needs NumPy, SciPy and CuPy.

    cargo build --release && python benches/gpu.py [STAGE...] [--cases DIRECTORY...]

tests    The test suite's kernel checks.
cases    Every analysis of each config.toml under --cases, on `gpu` against `reference`.
compare  The table of compare.py, beside CuPy.
auto     Whole processes under `auto`, `cpu` and `gpu`, and the upload rate.
large    Exact Shapley values of 36 concepts, and the default analyses of an 8 GB file beside CuPy.
networks Explainer training and text embedding on both back ends.
kernels  The hot kernels at several tile sizes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peer
from compare import BINARY, SUITES, Shape, compare_shapes, print_header, print_row, run_ccgpu, save_shape, timed
from controllers import write_controller

ROOT = Path(__file__).parent.parent
# The accuracy that docs/method.md states.
TOLERANCES = {"curve": 1e-4, "shapley_significant": 1e-3}
DEFAULT_TOLERANCE = 2e-5
LARGE_SHAPE = 1_000_000, 4096


def run_tests(options: argparse.Namespace) -> None:
    command = [options.test_binary] if options.test_binary else ["cargo", "test", "--lib", "--"]
    subprocess.run([*command, "--quiet", "on_gpu", "backend::tests::"], cwd=ROOT, check=True)


def check_cases(options: argparse.Namespace) -> None:
    print_header("Case", "Largest error", "Within tolerance")
    for config in sorted(path for directory in options.cases for path in directory.rglob("config.toml")):
        found, expected = (run_ccgpu("run", config, "--backend", backend) for backend in ("gpu", "reference"))
        errors = {}
        for key in "rank", "k_star", "kappa", "ceiling", "tau_star", "shapley_global", "shapley_significant":
            errors[key] = float(np.abs(np.subtract(found[key] or 0, expected[key] or 0)).max())
        # Two points of a curve may fall on the boundary between axes, and round to either side.
        errors["curve"] = np.sort(np.abs(np.subtract(found["curve"]["kappa"], expected["curve"]["kappa"])))[-3]
        failed = [key for key, error in errors.items() if error > TOLERANCES.get(key, DEFAULT_TOLERANCE)]
        print_row(config.parent.name, f"{max(errors.values()):.0e}", f"no: {', '.join(failed)}" if failed else "yes")
        options.failure_count += len(failed)


def time_backends(label: str, *arguments: str | Path) -> None:
    runs = [timed(partial(run_ccgpu, *arguments, "--backend", name), 1) for name in ("cpu", "gpu", "auto")]
    (cpu, _), (gpu, _), (auto, report) = runs
    device = report.get("device", {})
    cells = [f"{1e3 * seconds:,.0f}" for seconds in (cpu, gpu, auto)]
    print_row(label, *cells, f"{auto / min(cpu, gpu):.2f}", device.get("backend", ""), device.get("reason", ""))


def print_backend_header() -> None:
    print_header("Job", "cpu, ms", "gpu, ms", "auto, ms", "auto / best", "auto chose", "because")


def compare_auto(_: argparse.Namespace) -> None:
    print_backend_header()
    for shape in Shape(2000, 64, 8), Shape(5000, 3096, 16), Shape(20_000, 768, 28), Shape(200_000, 768, 16):
        with save_shape(shape) as directory:
            config = directory / "config.toml"
            time_backends(f"{shape}, default", "run", config)
            if shape.concepts == 16:
                time_backends(f"{shape}, tau_star", "run", config, "--only", "tau_star")
            if shape.rows == 200_000:
                timing = run_ccgpu("bench", config, "--only", "kappa", "--backend", "gpu")["timings"][0]
    print(f"\nUpload from a mapped file: {timing['gpu']['bytes_uploaded'] / timing['cold_seconds'] / 1e9:.1f} GB/s,")
    print("over all of a first κ*, with its allocations and pipelines.")


def write_large_file(path: Path) -> Any:
    """Saves bfloat16 samples with a power-law spectrum, and returns 16 concepts."""
    xp, (row_count, width) = peer.xp, LARGE_SHAPE
    rng = xp.random.default_rng(0)
    deviations = xp.arange(2, width + 2, dtype=xp.float32) ** -0.6 / width**0.5
    mix = rng.standard_normal((width, width), dtype=xp.float32) * deviations[:, None]
    tensor = {"dtype": "BF16", "shape": LARGE_SHAPE, "data_offsets": [0, 2 * row_count * width]}
    with path.open("wb") as file:
        file.write((4088).to_bytes(8, "little") + json.dumps({"z": tensor}).ljust(4088).encode())
        for _ in range(row_count // 50_000):
            block = rng.standard_normal((50_000, width), dtype=xp.float32) @ mix
            (block.view(xp.uint32) >> 16).astype(xp.uint16).get().tofile(file)
    return (rng.standard_normal((16, width), dtype=xp.float32) @ mix).get()


def analyze_with_peer(path: Path, concepts: Any) -> float:
    """κ*, the curve and Shapley values, which is less than ccgpu's default analyses. Returns κ*."""
    xp = peer.xp
    bits = xp.asarray(np.memmap(path, np.uint16, "r", 4096, LARGE_SHAPE)).astype(xp.uint32)
    bits <<= 16
    z = bits.view(xp.float32)
    peer.curve(peer.all_axes, z, xp.asarray(concepts))
    return sum(peer.shapley(z, xp.asarray(concepts)))


def time_large_jobs(_: argparse.Namespace) -> None:
    with save_shape(Shape(5000, 1024, 36)) as directory:
        command = "run", directory / "config.toml", "--only", "shapley_global", "--backend", "gpu"
        seconds = [run_ccgpu(*command)["seconds"] for _ in range(2)][-1]
        print(f"Exact Shapley values, K = 36: {seconds:.2f} s")
    with tempfile.TemporaryDirectory() as name:
        samples, concepts = Path(name, "z.safetensors"), Path(name, "c.npy")
        np.save(concepts, write_large_file(samples))
        ours, report = timed(partial(run_ccgpu, "run", "--representations", samples, "--concepts", concepts))
        theirs, kappa = timed(partial(analyze_with_peer, samples, np.load(concepts)), 6)
    print(f"{LARGE_SHAPE[0]:,} × {LARGE_SHAPE[1]:,} bf16 on {report['device']['backend']}: {ours:.2f} s as a process;")
    print(f"CuPy {theirs:.2f} s ({theirs / ours:.1f}×); κ* differs by {abs(kappa - report['kappa']):.0e}")


def time_networks(options: argparse.Namespace) -> None:
    print_backend_header()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for shape in (4000, 128, 16, 8), (50_000, 128, 16, 6):
            directory = write_controller(scratch, *shape)
            command = "explainer", "train", directory / "config.toml", "--out", scratch / "model"
            time_backends(f"Training on {directory.name}", *command)
        states = (ROOT / "assets/bitrate/states.txt").read_text().splitlines()
        for texts in [states[:10], states] if options.model else []:
            (scratch / "texts.txt").write_text("\n".join(texts))
            embed = "text", "embed", scratch / "texts.txt", "--model", options.model
            time_backends(f"Embedding {len(texts):,} texts", *embed, "--out", scratch / "out.npy")


def sweep_kernels(_: argparse.Namespace) -> None:
    for rows, dims in (200_000, 768), (5000, 3096):
        print(f"{rows:,} × {dims:,}", flush=True)
        subprocess.run([BINARY, "bench", "--kernels", "--rows", str(rows), "--dims", str(dims)], check=True)


STAGES = {
    "tests": run_tests,
    "cases": check_cases,
    "compare": lambda _: compare_shapes(SUITES["targets"], "gpu"),
    "auto": compare_auto,
    "large": time_large_jobs,
    "networks": time_networks,
    "kernels": sweep_kernels,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help="by default, all")
    parser.add_argument("--cases", nargs="+", type=Path, default=[ROOT / "assets"], metavar="DIRECTORY")
    parser.add_argument("--test-binary", type=Path, help="the library's compiled tests, for a machine without cargo")
    parser.add_argument("--model", help="a sentence embedding model's name or directory; without one, none is timed")
    options = parser.parse_args(namespace=argparse.Namespace(failure_count=0))
    peer.use_gpu()
    subprocess.run([BINARY, "devices"], check=True)
    for stage in options.stages or STAGES:
        print(f"\n## {stage}\n", flush=True)
        start = time.perf_counter()
        try:
            STAGES[stage](options)
        except subprocess.CalledProcessError as error:
            print(error, (error.stderr or b"").decode())
            options.failure_count += 1
        print(f"\n({time.perf_counter() - start:.0f} s)", flush=True)
    sys.exit(options.failure_count > 0)


if __name__ == "__main__":
    main()
