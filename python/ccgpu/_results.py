"""Results, which print, show in a notebook and convert to data frames."""

import functools
import html
import json
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._inputs import Path

if TYPE_CHECKING:
    import pandas


def _framed(page: str) -> str:
    """A frame keeps the page's styles out of the notebook."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width: 100%; height: 42rem; border: 0"></iframe>'


class Report:
    """What `analyze` found. ``report[key]`` gives any key of the command line's JSON."""

    def __init__(self, native: _native.Report) -> None:
        self._native = native

    @functools.cached_property
    def _values(self) -> dict[str, Any]:
        return self.to_dict()

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def _array(self, key: str) -> NDArray[np.float64] | None:
        return None if self._values.get(key) is None else np.array(self[key])

    @property
    def kappa(self) -> float:
        """κ*, the share of the variance inside the concepts' span."""
        return float(self["kappa"])

    @property
    def rank(self) -> int:
        """The number of independent concept directions."""
        return int(self["rank"])

    @property
    def ceiling(self) -> float | None:
        """The most that as many directions could cover."""
        return self._values.get("ceiling")

    @property
    def tau_star(self) -> float | None:
        """The share of the variance on the leading axes that the concepts cover."""
        return self._values.get("tau_star")

    @property
    def k_star(self) -> int | None:
        """The number of those axes."""
        return self._values.get("k_star")

    @property
    def shapley_global(self) -> NDArray[np.float64] | None:
        """Each concept's share of κ*."""
        return self._array("shapley_global")

    @property
    def shapley_significant(self) -> NDArray[np.float64] | None:
        """Each concept's share on the top k* axes."""
        return self._array("shapley_significant")

    @property
    def concept_names(self) -> list[str]:
        return list(self["concept_names"])

    @property
    def verdict(self) -> str:
        """The findings in plain sentences."""
        return " ".join(self._native.verdict())

    def to_dict(self) -> dict[str, Any]:
        return cast(dict[str, Any], json.loads(self._native.json()))

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each concept, with whichever of its figures were computed."""
        import pandas

        values = self._values | self._values.get("redundancy", {})
        keys = ("shapley_global", "shapley_significant", "solo", "leave_one_out")
        columns = {key: values[key] for key in keys if values.get(key) is not None}
        return pandas.DataFrame(columns, index=pandas.Index(self.concept_names, name="concept"))

    def to_html(self) -> str:
        """The report as one self-contained page."""
        return self._native.html()

    def save(self, folder: Path) -> None:
        """Writes report.html, report.json, tables and figures."""
        self._native.save(folder)

    def __repr__(self) -> str:
        return self._native.text()

    def _repr_html_(self) -> str:
        return _framed(self.to_html())


class Answer:
    """What an `Explainer` says. ``answer[key]`` gives any key of the command line's JSON."""

    def __init__(self, native: _native.Answer, table: str) -> None:
        self._values: dict[str, Any] = json.loads(native.json)
        self._text, self._html, self._table = native.text, native.html, table

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def to_dict(self) -> dict[str, Any]:
        return dict(self._values)

    def to_frame(self) -> "pandas.DataFrame":
        """Its main table."""
        import pandas

        return pandas.DataFrame(self[self._table])

    def to_html(self) -> str:
        """The answer as one self-contained page."""
        return self._html

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return _framed(self._html)
