import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc

import ccgpu
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

LAYOUTS = {
    "packed": lambda z: z,
    "fortran": np.asfortranarray,
    "strided": lambda z: np.repeat(z, 2, axis=1)[::3, ::2],
    "reversed": lambda z: z[::-1],
    "half": lambda z: z.astype(np.float16),
    "big-endian": lambda z: z.astype(">f8"),
    "integers": lambda z: (z * 10).astype(np.int16),
    "unaligned": lambda z: np.frombuffer(b"x" + z.tobytes(), np.float32, offset=1).reshape(z.shape),
    "lists": lambda z: z.tolist(),
    "pandas": pd.DataFrame,
    "nullable pandas": lambda z: pd.DataFrame(z).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": lambda z: pa.table(list(z.T), names=[f"x{column}" for column in range(24)]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_definition(layout, z, concepts, kappa):
    data = LAYOUTS[layout](z)
    assert ccgpu.analyze(data, concepts, only="kappa").kappa == kappa(np.asarray(data, dtype=float), concepts)


def test_files_maps_and_columns_of_vectors(tmp_path, z, concepts, kappa):
    np.save(tmp_path / "z.npy", z)
    ccgpu.Moments().fit(z).save(tmp_path / "moments")
    column = pd.DataFrame({"embedding": list(z)})
    for data in [
        tmp_path / "z.npy",
        np.load(tmp_path / "z.npy", mmap_mode="r"),
        tmp_path / "moments",
        column,
        column["embedding"],
    ]:
        assert ccgpu.analyze(data, concepts, only="kappa").kappa == kappa(z, concepts)


def test_forward_layouts_are_not_copied(z, concepts):
    big = np.tile(z, (40, 1))
    for data in [big, np.asfortranarray(big), big[::2], pd.DataFrame(big)]:
        tracemalloc.start()
        ccgpu.analyze(data, concepts, only="kappa")
        assert tracemalloc.get_traced_memory()[1] < big.nbytes / 20
        tracemalloc.stop()


def test_the_gpu_back_end_agrees(z, concepts, kappa):
    try:
        report = ccgpu.analyze(z, concepts, backend="gpu")
    except RuntimeError:
        assert "CCGPU_REQUIRE_GPU" not in os.environ
        pytest.skip("no adapter")
    assert report.kappa == kappa(z, concepts) and report["device"]["backend"] == "gpu"


def test_the_report_has_views_and_matches_the_command(tmp_path, z, concepts):
    names = ["<script>", "b", "c", "d"]
    report = ccgpu.analyze(z, dict(zip(names, concepts, strict=True)), seed=np.int64(0))
    frame = report.to_frame()
    assert list(frame.index) == names and frame["shapley_global"].sum() == pytest.approx(report.kappa)
    assert "<script>" not in report.to_html() + report._repr_html_() and "κ* (covered)" in repr(report)

    np.save(tmp_path / "z.npy", z)
    np.save(tmp_path / "c.npy", concepts)
    command = [sys.executable, "-m", "ccgpu", "run", "--representations", "z.npy", "--concepts", "c.npy", "--json"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["curve"] == report["curve"]


def test_frames_are_matched_by_column_name(z, concepts, kappa):
    columns = [f"x{column}" for column in range(24)]
    shuffled = pd.DataFrame(concepts, list("abcd"), columns)[columns[::-1]]
    report = ccgpu.analyze(pd.DataFrame(z, columns=columns), shuffled, only="kappa")
    assert report.kappa == kappa(z, concepts) and report.concept_names == list("abcd")


@pytest.mark.parametrize(
    ("spoil", "options", "error", "message"),
    [
        (lambda z: np.where(np.arange(600)[:, None] == 7, np.nan, z), {}, ValueError, "z: row 7, column 0 is NaN"),
        (lambda z: z[:, :5], {}, ValueError, "concepts has 24 columns, but z has 5"),
        (lambda z: z[None], {}, ValueError, "needs two axes"),
        (lambda z: z[:0], {}, ValueError, "0 row"),
        (lambda z: z * 1j, {}, TypeError, "complex"),
        (lambda z: np.ma.masked_less(z, 0), {}, ValueError, "masked"),
        (lambda z: pd.DataFrame(z).assign(note="x"), {}, TypeError, "column 'note'"),
        (lambda z: "missing.npy", {}, FileNotFoundError, "missing.npy"),
        (lambda z: z, {"epsilom": 0.1}, ValueError, "unknown field `epsilom`"),
        (lambda z: z, {"backend": "cuda"}, ValueError, "unknown variant `cuda`"),
    ],
)
def test_bad_input_raises_an_ordinary_exception(spoil, options, error, message, z, concepts):
    with pytest.raises(error, match=message):
        ccgpu.analyze(spoil(z), concepts, **options)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_work_that_would_take_an_hour(z, concepts, kappa):
    rng = np.random.default_rng(0)
    # A shell's background jobs start with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer's thread can only run while the GIL is released.
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        ccgpu.analyze(
            rng.normal(size=(99, 50)), rng.normal(size=(40, 50)), only="shapley_global", shapley="exact", backend="cpu"
        )
    assert ccgpu.analyze(z, concepts, backend="cpu").kappa == kappa(z, concepts)


def kappa_on_cpu(z, concepts):
    return ccgpu.analyze(np.tile(z, (20, 1)), concepts, backend="cpu").kappa


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_process_can_analyse_too(z, concepts):
    expected = kappa_on_cpu(z, concepts)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(kappa_on_cpu, (z, concepts)).get(60) == pytest.approx(expected)


def backend_in_use(z, concepts):
    return ccgpu.analyze(z, concepts, only="kappa")["device"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_process_leaves_the_gpu_driver_alone(z, concepts):
    backend_in_use(z, concepts)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(backend_in_use, (z, concepts)).get(60)["backend"] == "cpu"
        with pytest.raises(RuntimeError, match="forked"):
            pool.apply_async(ccgpu.analyze, (z, concepts), {"backend": "gpu"}).get(60)


def test_moments_keep_their_settings(z):
    moments = pickle.loads(pickle.dumps(ccgpu.Moments("cpu", memory_budget="1 MB") + ccgpu.Moments()))
    with pytest.raises(MemoryError):
        moments.update(np.tile(z, 40))


def test_moments_merge_pickle_and_survive_a_bad_batch(z, concepts, kappa):
    parts = [pickle.loads(pickle.dumps(ccgpu.Moments().update(part))) for part in np.split(z, [0, 1, 250])]
    moments = sum(parts)
    with pytest.raises(ValueError, match="5 columns"):
        moments.partial_fit(z[:, :5])
    np.testing.assert_allclose(moments.scatter / 599, np.cov(z.T), atol=1e-4)
    assert moments.count == 600 and parts[2].count == 249 and moments.merge(moments).count == 1200
    assert ccgpu.analyze(moments, concepts).kappa == kappa(z, concepts)


def test_importing_needs_only_numpy():
    code = "import ccgpu, sys; assert not {'torch', 'pandas', 'dask', 'sklearn'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
