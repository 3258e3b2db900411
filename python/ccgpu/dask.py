"""Moments of data that lies across machines. Dask schedules, retries and moves everything."""

import os
from collections.abc import Iterable
from typing import Any

import dask

from . import _native
from ._engine import Backend
from ._inputs import Data, is_a
from ._moments import Moments

_FAN_IN = 8


def moments(data: Any, *, backend: Backend = "auto", **settings: Any) -> Any:
    """A delayed `Moments`, to which each worker adds its own blocks.

    `data` is a Dask array with a row for each sample, or a list of shards: arrays, delayed arrays,
    futures, or paths that the workers can read, of samples or of moments. `settings` are as for `Moments`.
    """
    if is_a(data, "dask.array", "Array"):
        if data.ndim != 2:
            raise ValueError(f"the array has shape {data.shape}, and needs two axes: a row for each sample")
        data = data.rechunk({1: -1}).to_delayed().ravel()
    elif isinstance(data, str | os.PathLike) or not isinstance(data, Iterable):
        raise TypeError("expected a Dask array, or a list of shards")
    summarize = dask.delayed(_summarize)
    parts = [summarize(shard, f"shard {number}", backend, settings) for number, shard in enumerate(data)]
    if not parts:
        raise ValueError("there are no shards")
    while len(parts) > 1:
        parts = [dask.delayed(_merge)(*parts[first : first + _FAN_IN]) for first in range(0, len(parts), _FAN_IN)]
    return parts[0]


def _summarize(shard: Data, name: str, backend: Backend, settings: dict[str, Any]) -> Moments:
    is_saved = isinstance(shard, str | os.PathLike) and _native.Moments.are_in(shard)
    return Moments.load(shard) if is_saved else Moments(backend, **settings).update(shard, name)


def _merge(*parts: Moments) -> Moments:
    # Into new moments, since a retried task gets the same inputs again.
    total = Moments(parts[0].backend, **parts[0]._settings)
    for part in parts:
        total.merge(part)
    return total
