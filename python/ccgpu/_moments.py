"""A summary of samples that is enough for every analysis."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._engine import Backend, engine
from ._inputs import Data, Path, existing, matrix


class Moments:
    """The count, mean and scatter of any number of samples, in float64. They pickle, and add with ``+``."""

    def __init__(self, backend: Backend = "auto", **settings: Any) -> None:
        """`settings` are the other keys of a config's ``[compute]`` table, such as `adapter`."""
        self.backend, self._settings = backend, settings
        self._native = _native.Moments()

    @classmethod
    def load(cls, path: Path) -> Self:
        moments = cls()
        moments._native = _native.Moments.open(existing(path))
        return moments

    def save(self, path: Path) -> None:
        """Writes a file that ``ccgpu run`` reads too."""
        self._native.save(path)

    def update(self, batch: Data, name: str = "the batch") -> Self:
        """Adds samples, or on an error none of them. `name` is what errors call them."""
        self._native.merge(_native.summarize(engine(self.backend, **self._settings), matrix(batch, name)))
        return self

    def partial_fit(self, z: Data, y: object = None) -> Self:
        return self.update(z)

    def fit(self, z: Data, y: object = None) -> Self:
        """Starts again from these samples."""
        self._native = _native.summarize(engine(self.backend, **self._settings), matrix(z, "z"))
        return self

    def merge(self, other: "Moments") -> Self:
        """Adds the samples that `other` summarises."""
        self._native.merge(_native.Moments(other._native.encode()) if other is self else other._native)
        return self

    def __add__(self, other: "Moments") -> "Moments":
        return (
            Moments(self.backend, **self._settings).merge(self).merge(other)
            if isinstance(other, Moments)
            else NotImplemented
        )

    def __radd__(self, other: object) -> "Moments":
        # `sum` starts from 0.
        return Moments(self.backend, **self._settings).merge(self) if other == 0 else NotImplemented

    @property
    def count(self) -> int:
        return self._native.shape[0]

    @property
    def width(self) -> int:
        return self._native.shape[1]

    @property
    def mean(self) -> NDArray[np.float64]:
        return self._native.mean()

    @property
    def scatter(self) -> NDArray[np.float64]:
        """The sum over the samples of (x - mean)(x - mean)ᵀ."""
        return self._native.scatter().reshape(self.width, self.width)

    def __getstate__(self) -> tuple[Backend, dict[str, Any], bytes]:
        return self.backend, self._settings, self._native.encode()

    def __setstate__(self, state: tuple[Backend, dict[str, Any], bytes]) -> None:
        self.backend, self._settings, self._native = state[0], state[1], _native.Moments(state[2])

    def __sizeof__(self) -> int:
        # Dask places and spills results by their size.
        return object.__sizeof__(self) + 8 * self.width * (self.width + 1)

    def __repr__(self) -> str:
        return f"Moments of {self.count:,} rows and {self.width:,} columns"
