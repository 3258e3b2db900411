import numpy as np
import pytest


@pytest.fixture
def z():
    rng = np.random.default_rng(0)
    return (rng.normal(size=(600, 24)) @ rng.normal(size=(24, 24)) + 3).astype(np.float32)


@pytest.fixture
def concepts():
    return np.random.default_rng(1).normal(size=(4, 24))


@pytest.fixture
def kappa():
    """The definition, in float64."""

    def kappa(z, concepts):
        centred = np.asarray(z, dtype=np.float64) - np.mean(z, axis=0, dtype=np.float64)
        return pytest.approx(
            np.square(centred @ np.linalg.qr(concepts.T)[0]).sum() / np.square(centred).sum(), abs=2e-5
        )

    return kappa
