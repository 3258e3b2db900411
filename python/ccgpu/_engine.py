"""Engines, opened once and kept."""

import functools
import json
import os
from typing import Any, Literal, TypeAlias

from . import _native

Backend: TypeAlias = Literal["auto", "gpu", "cpu", "reference"]


def to_json(**values: Any) -> str:
    """The values that are set. NumPy's numbers and arrays count as Python's."""
    given = {key: value for key, value in values.items() if value is not None}
    return json.dumps(
        given, allow_nan=False, default=lambda value: value.tolist() if hasattr(value, "tolist") else list(value)
    )


_drivers: dict[str, int] = {}


def engine(backend: Backend, **settings: Any) -> _native.Engine:
    # A GPU driver does not survive a fork.
    if backend in ("auto", "gpu") and _drivers.setdefault("opened by", os.getpid()) != os.getpid():
        if backend == "gpu":
            raise RuntimeError('a forked process cannot use the GPU after its parent; start processes by "spawn"')
        backend = "cpu"
    return _open(to_json(backend=backend, **settings))


@functools.cache
def _open(settings: str) -> _native.Engine:
    return _native.Engine(settings)
