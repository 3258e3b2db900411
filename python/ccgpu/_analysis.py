"""Concept completeness."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _native
from ._engine import Backend, engine, to_json
from ._inputs import Data, column_names, in_order, is_a, listed, matrix, to_numpy
from ._moments import Moments
from ._probes import ConceptProbes
from ._results import Report


def analyze(
    z: Data,
    concepts: Data,
    names: Iterable[str] | None = None,
    *,
    only: str | Iterable[str] | None = None,
    backend: Backend = "auto",
    adapter: str | None = None,
    memory_budget: str | int | None = None,
    **options: Any,
) -> Report:
    """Measures how well concepts cover samples.

    Args:
        z: A row for each sample, or `Moments`. A Dask array is reduced where it lies.
        concepts: A row for each concept, a dict of vectors by name, or fitted `ConceptProbes`.
        names: The concepts' names. By default, the dict's keys or the data frame's index.
        only: The analyses to run, such as "kappa" or "shapley_global". By default, all.
        backend, adapter, memory_budget: As in a config's ``[compute]`` table.
        options: The other keys of a config's ``[analysis]`` table, such as `epsilon` and `folds`.
    """
    if is_a(z, "dask.array", "Array"):
        from .dask import moments

        z = moments(z, backend=backend, adapter=adapter, memory_budget=memory_budget).compute()
    elif isinstance(z, str | os.PathLike) and _native.Moments.are_in(z):
        z = Moments.load(z)
    vectors, own_names = _named(in_order(concepts, column_names(z)))
    report = _native.analyze(
        engine(backend, adapter=adapter, memory_budget=memory_budget),
        z._native if isinstance(z, Moments) else matrix(z, "z"),
        matrix(vectors, "concepts", "row"),
        own_names if names is None else listed(names),
        to_json(only=listed(only), **options),
    )
    return Report(report)


def _named(concepts: Data) -> tuple[Data, list[str] | None]:
    if isinstance(concepts, ConceptProbes):
        return concepts.vectors_, concepts.names_
    if isinstance(concepts, Mapping):
        return np.stack([to_numpy(vector, "concepts") for vector in concepts.values()]), listed(concepts)
    is_indexed = is_a(concepts, "pandas", "DataFrame") and concepts.index.inferred_type != "integer"
    return concepts, listed(concepts.index) if is_indexed else None
