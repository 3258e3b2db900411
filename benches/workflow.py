"""Times the file readers, the probes and the ranking of candidates, and streams a 10 GB file.

    pip install pyarrow polars scikit-learn safetensors
    cargo build --release && python benches/workflow.py [readers] [probes] [candidates] [stream]

ccgpu's times are for the whole process, which also computes κ*. The peers' are for one call alone.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peer
from compare import BINARY, Shape, generate, run_ccgpu, timed

KAPPA = "--only", "kappa", "--backend", "cpu"


def readers(folder: Path) -> None:
    import polars as pl
    import pyarrow.parquet as pq
    import safetensors.numpy

    z, c = generate(Shape(200_000, 768, 16))
    np.save(folder / "c.npy", c)
    wide, lists = pl.from_numpy(z), pl.DataFrame({"embedding": z})
    formats: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
        "z.npy": (lambda path: np.save(path, z), np.load),
        "z.npz": (lambda path: np.savez(path, z), lambda path: np.load(path)["arr_0"]),
        "z.safetensors": (partial(safetensors.numpy.save_file, {"z": z}), safetensors.numpy.load_file),
        "wide.parquet": (partial(wide.write_parquet, compression="snappy"), pq.read_table),
        "lists.parquet": (partial(lists.write_parquet, compression="snappy"), pq.read_table),
        "z.csv": (wide.write_csv, pl.read_csv),
        "z.jsonl": (lists.write_ndjson, pl.read_ndjson),
    }
    for name, (write, read) in formats.items():
        path = folder / name
        write(path)
        ours = timed(partial(run_ccgpu, "run", "--representations", path, "--concepts", folder / "c.npy", *KAPPA))[0]
        theirs = timed(partial(read, path))[0]
        polars = f" (polars {timed(partial(pl.read_parquet, path))[0]:.2f} s)" if name.endswith("parquet") else ""
        print(f"{name}: {ours:.2f} s against {theirs:.2f} s{polars}", flush=True)
        path.unlink()


def probes(folder: Path) -> None:
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.multioutput import MultiOutputClassifier

    rng = np.random.default_rng(0)
    z, _ = generate(Shape(20_000, 768, 16))
    z = (z - z.mean(0)) / np.sqrt(z.var(0).mean())
    scores = z @ rng.standard_normal((768, 16), dtype=np.float32)
    labels = scores / scores.std(0) + 0.5 * rng.standard_normal(scores.shape) > 0.5
    np.save(folder / "z.npy", z)
    np.save(folder / "y.npy", labels)
    files = "--representations", folder / "z.npy", "--labels", folder / "y.npy"
    ours, report = timed(partial(run_ccgpu, "run", *files, "--method", "logistic", *KAPPA))
    print(f"ccgpu: {ours:.2f} s, mean held-out AUC {np.mean([probe['auc'] for probe in report['probes']]):.4f}")

    def fit(solver: str) -> list[Any]:
        # A process per probe is several times faster than threads inside each.
        probe = LogisticRegression(solver=solver, max_iter=1000)
        return list(MultiOutputClassifier(probe, n_jobs=-1).fit(z[4000:], labels[4000:]).estimators_)

    for solver in "lbfgs", "newton-cg":
        theirs, models = timed(partial(fit, solver))
        aucs = [roc_auc_score(y[:4000], m.decision_function(z[:4000])) for m, y in zip(models, labels.T, strict=True)]
        print(f"scikit-learn, {solver}: {theirs:.2f} s, mean held-out AUC {np.mean(aucs):.4f}", flush=True)


def candidates(folder: Path) -> None:
    z, c = generate(Shape(20_000, 768, 10_016))
    for name, values in ("representations", z), ("concepts", c[:16]), ("candidates", c[16:]):
        np.save(folder / f"{name}.npy", values)
    keys = "".join(f'{name} = "{name}.npy"\n' for name in ("representations", "concepts", "candidates"))
    (folder / "config.toml").write_text(f"[data]\n{keys}")
    print(f"10,000 candidates: {timed(partial(run_ccgpu, 'run', folder / 'config.toml', *KAPPA))[0]:.2f} s", flush=True)


def stream(folder: Path) -> None:
    """One block repeated has the block's covariance, so the right answer is known. Linux only."""
    block, c = generate(Shape(100_003, 256, 16))
    np.save(folder / "c.npy", c)
    with (folder / "z.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (100 * len(block), 256)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(100):
            block.tofile(file)
    files = ["--representations", str(folder / "z.npy"), "--concepts", str(folder / "c.npy")]
    command = [str(BINARY), "run", *files, "--backend", "cpu", "--memory-budget", "900MB", "--out", str(folder)]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("VmHWM"))])
            time.sleep(0.05)
    seconds = time.perf_counter() - start
    kappa = float(np.genfromtxt(folder / "tables/summary.csv", delimiter=",", names=True)["kappa"])
    error = abs(kappa - peer.kappa(block.astype(np.float64), c.astype(np.float64))[0])
    size = os.path.getsize(folder / "z.npy") / 1e9
    print(f"{size:.1f} GB, every analysis: {seconds:.1f} s, peak {peak / 1e3:.0f} MB resident, κ* off by {error:.0e}")


if __name__ == "__main__":
    for job in readers, probes, candidates, stream:
        if job.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as name:
                job(Path(name))
