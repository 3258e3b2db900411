"""Concept directions from labelled samples."""

import json
from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._engine import Backend, engine, to_json
from ._estimator import Estimator
from ._inputs import Data, column_names, in_order, labels, listed, matrix, texts, to_numpy


class ConceptProbes(Estimator):
    """Finds a direction for each concept. Once fitted, it can be the concepts of `analyze`."""

    names_: list[str]
    vectors_: NDArray[np.float64]
    """A unit row for each concept."""
    auc_: NDArray[np.float64]
    """On held-out samples, or NaN where there are too few."""
    classes_: NDArray[Any] | None
    _classifier: str
    _columns: list[str] | None

    def __init__(
        self,
        method: Literal["mean_difference", "ridge", "logistic"] = "mean_difference",
        *,
        penalty: float = 1.0,
        holdout: float = 0.2,
        seed: int = 0,
        backend: Backend = "auto",
    ) -> None:
        self.method, self.penalty, self.holdout, self.seed, self.backend = method, penalty, holdout, seed, backend

    def fit(self, z: Data, y: Data, names: Iterable[str] | None = None) -> Self:
        """`y` has a class for each sample, or a column of scores for each concept. None and NaN are unlabelled."""
        values = to_numpy(y, "y")
        has_scores = values.ndim > 1 or (values.dtype.kind == "f" and bool(np.any(values % 1 > 0)))
        targets = matrix(y, "y", "column") if has_scores else texts(y, "y")
        options = to_json(method=self.method, penalty=self.penalty, holdout=self.holdout, seed=self.seed)
        found, self._classifier = _native.fit(
            engine(self.backend), matrix(z, "z"), targets, listed(names) or column_names(y), options
        )
        fitted = json.loads(found)
        self.names_, self.vectors_, self._columns = fitted["names"], np.array(fitted["vectors"]), column_names(z)
        self.auc_ = np.array([probe["auc"] for probe in fitted["probes"]], dtype=float)
        self.classes_ = None if has_scores else labels(self.names_)
        return self

    def decision_function(self, z: Data) -> NDArray[np.float64]:
        """The log-odds that each sample has each concept."""
        odds = _native.log_odds(engine("cpu"), self._classifier, matrix(in_order(z, self._columns), "z", "row"))
        return odds.reshape(-1, len(self.names_))

    def transform(self, z: Data) -> NDArray[np.float64]:
        return self.decision_function(z)

    def predict(self, z: Data) -> NDArray[Any]:
        """Each sample's class or, if scores were fitted, whether it has each concept."""
        odds = self.decision_function(z)
        return odds > 0 if self.classes_ is None else np.asarray(self.classes_[odds.argmax(axis=1)])
