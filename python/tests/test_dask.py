import os

import ccgpu
import ccgpu.dask
import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        yield client


def test_an_array_and_shards_give_the_single_process_answer(client, tmp_path, z, concepts):
    expected = ccgpu.analyze(z, concepts)
    np.save(tmp_path / "part.npy", z[:100])
    ccgpu.Moments().fit(z[100:300]).save(tmp_path / "moments")
    shards = [tmp_path / "part.npy", tmp_path / "moments", z[300:301], client.scatter(z[301:])]
    for data in [da.from_array(z, chunks=(37, 10)), ccgpu.dask.moments(shards).compute()]:
        found = ccgpu.analyze(data, concepts)
        assert found["rows"] == 600 and found.k_star == expected.k_star
        np.testing.assert_allclose(found.shapley_global, expected.shapley_global, atol=1e-6)


def test_a_worker_that_dies_midway_changes_nothing(client, tmp_path, z):
    def load(number, shard):
        log = tmp_path / str(os.getpid())
        with log.open("a") as file:
            file.write(".")
        # The first worker to reach its third shard dies, with the moments of two in its memory.
        if len(log.read_text()) == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return shard

    shards = [dask.delayed(load)(number, shard) for number, shard in enumerate(np.split(z, 20))]
    moments = ccgpu.dask.moments(shards).compute()
    assert (tmp_path / "died").exists() and moments.count == 600
    np.testing.assert_allclose(moments.scatter, ccgpu.Moments().fit(z).scatter, atol=0.05)
    assert sum(len(log.read_text()) for log in tmp_path.iterdir()) > 20
