"""Whatever users hold their numbers in, as arrays that the engine can read in place."""

import errno
import glob
import os
import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native

Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Any
"""A NumPy array or memory map, a torch tensor, a data frame, nested lists, or the path of a file."""


def is_a(value: object, module: str, kind: str) -> bool:
    """Imports nothing: an instance can only exist once its module has been imported."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def existing(path: Path) -> Path:
    if not os.path.exists(path) and not glob.glob(os.fspath(path)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    return path


def column_names(data: Data) -> list[str] | None:
    """Those of a pandas, polars or Arrow table, unless they only number the columns."""
    columns = getattr(data, "column_names", None) if is_a(data, "pyarrow", "Table") else getattr(data, "columns", None)
    return (
        [str(column) for column in columns]
        if columns is not None and any(isinstance(column, str) for column in columns)
        else None
    )


def in_order(data: Data, names: list[str] | None) -> Data:
    """A table with these columns, in their order. Anything else goes by position."""
    own = column_names(data)
    if names is None or own is None or own == names or sorted(own) != sorted(names):
        return data
    return data.select(names) if is_a(data, "pyarrow", "Table") else data[names]


def to_numpy(data: Data, name: str) -> NDArray[Any]:
    if is_a(data, "torch", "Tensor"):
        data = data.detach().cpu()
        return np.asarray((data.float() if str(data.dtype) == "torch.bfloat16" else data).numpy())
    if np.ma.is_masked(data):
        raise ValueError(f"{name} has masked values; drop or fill them")
    return np.asarray(data)


def matrix(data: Data, name: str, vector_is: str | None = None) -> _native.Matrix:
    """With `vector_is`, a "row" or a "column" can stand for a matrix."""
    if isinstance(data, str | os.PathLike):
        return _native.Matrix.open(existing(data))
    if is_a(data, "torch", "Tensor") and str(data.dtype) == "torch.bfloat16":
        array = data.detach().cpu().view(sys.modules["torch"].int16).numpy()
    else:
        array = _floats(to_numpy(data, name), name, column_names(data))
    if array.ndim == 1 and vector_is:
        array = array[None, :] if vector_is == "row" else array[:, None]
    if array.ndim != 2:
        raise ValueError(f"{name} has shape {array.shape}, and needs two axes: a row for each sample or concept")
    return _native.Matrix(array if min(array.strides) >= 0 else array.copy(), name)


def _floats(array: NDArray[Any], name: str, columns: list[str] | None) -> NDArray[Any]:
    if array.dtype.name == "bfloat16":
        return array.view(np.int16)
    if array.dtype.kind == "f" and array.itemsize <= 8:
        return array
    if array.dtype.kind in "biuf":
        return array.astype(np.float32 if array.itemsize <= 2 else np.float64)
    if array.dtype.kind != "O" or array.size == 0 or array.ndim == 0:
        raise TypeError(f"{name} holds {array.dtype}, not real numbers")
    if array.size == len(array) and np.ndim(array.flat[0]) == 1:
        # A column with a vector in each cell.
        return _floats(np.stack(list(array.flat)), name, None)
    for position, value in enumerate(np.atleast_1d(array[0])):
        if isinstance(value, str | bytes) or np.ndim(value) > 0:
            column = columns[position] if columns else position
            raise TypeError(f"column {column!r} of {name} does not hold numbers; select the columns that do")
    return array.astype(np.float64)


def texts(values: Iterable[Any], name: str) -> list[str]:
    """Labels as text, with "" for a missing one. 1, 1.0 and True are the same label."""

    def text(value: Any) -> str:
        if (
            value is None
            or is_a(value, "pandas.api.typing", "NAType")
            or (isinstance(value, float) and np.isnan(value))
        ):
            return ""
        return (
            str(int(value))
            if isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
            else str(value)
        )

    # NumPy would turn a NaN among texts into the text "nan".
    array = np.array(values, dtype=object) if isinstance(values, list | tuple) else to_numpy(values, name)
    if array.size != len(np.atleast_1d(array)) or array.ndim == 0:
        raise ValueError(f"{name} has shape {array.shape}, and needs one entry for each row")
    return [text(value.item() if hasattr(value, "item") else value) for value in array.reshape(-1).tolist()]


def labels(names: list[str]) -> NDArray[Any]:
    """The inverse of `texts`: numbers again, if all of them were."""
    for kind in (int, float):
        try:
            numbers = [kind(name) for name in names]
        except ValueError:
            continue
        if texts(numbers, "labels") == names:
            return np.array(numbers)
    return np.array(names)


def listed(names: Iterable[Any] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else [str(name) for name in names]
