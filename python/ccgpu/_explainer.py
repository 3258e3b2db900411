"""The concept explainer."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._engine import Backend, engine, to_json
from ._estimator import Estimator
from ._inputs import Data, Path, column_names, existing, in_order, labels, listed, matrix, texts, to_numpy
from ._results import Answer

Rows = int | Iterable[int] | None


def concept_scores(descriptions: Data, concepts: Data) -> NDArray[np.float64]:
    """The cosine between each embedded description and each embedded concept."""
    vectors = matrix(concepts, "concepts", "row")
    return _native.similarities(engine("cpu"), matrix(descriptions, "descriptions"), vectors).reshape(
        -1, vectors.shape[0]
    )


class Explainer(Estimator):
    """Maps a controller's embedding to concept levels, and those to its output.

    The parameters are those of a config's ``[train]`` table. By default, texts and whole numbers are
    actions and anything else is `continuous`.
    """

    concept_names_: list[str]
    classes_: NDArray[Any]
    """The actions, or the names of the continuous outputs."""
    training_: Answer
    """The fidelity and the other marks, on states that training never saw."""
    _model: _native.Explainer
    _is_continuous: bool
    _columns: list[str] | None

    def __init__(
        self,
        recipe: Literal["validated", "published"] = "validated",
        *,
        mapping: Literal["auto", "linear", "hidden"] = "auto",
        hidden: int = 100,
        penalty: float | None = None,
        holdout: float = 0.15,
        seed: int = 0,
        continuous: bool | None = None,
        backend: Backend = "auto",
    ) -> None:
        self.recipe, self.mapping, self.hidden, self.penalty = recipe, mapping, hidden, penalty
        self.holdout, self.seed, self.continuous, self.backend = holdout, seed, continuous, backend

    @classmethod
    def load(cls, path: Path, backend: Backend = "auto") -> Self:
        return cls(backend=backend)._adopt(_native.Explainer.open(existing(path)))

    @classmethod
    def from_agua(
        cls,
        mapping: Path,
        output: Path,
        concept_names: Iterable[str] | None = None,
        action_names: Iterable[str] | None = None,
    ) -> Self:
        """Reads Agua's embed_projection.pt and final_projection.pt."""
        return cls()._adopt(
            _native.Explainer.from_agua(
                existing(mapping), existing(output), listed(concept_names), listed(action_names)
            )
        )

    def save(self, path: Path) -> None:
        """Writes a file that ``ccgpu explainer`` reads too."""
        self._model.save(path)

    def fit(
        self,
        embeddings: Data,
        y: Data,
        concept_scores: Data,
        concept_names: Iterable[str] | None = None,
        test: tuple[Data, Data] | tuple[Data, Data, Data] | None = None,
    ) -> Self:
        """`test` has the same parts, or the first two. Without it, a random part of the states is held out."""
        values, scores = to_numpy(y, "y"), matrix(concept_scores, "concept_scores", "column")
        has_values = values.size != len(values) or (values.dtype.kind == "f" and bool(np.any(values % 1 > 0)))
        continuous, columns = has_values if self.continuous is None else self.continuous, column_names(embeddings)
        names = (
            listed(concept_names) or column_names(concept_scores) or [f"concept {k}" for k in range(scores.shape[1])]
        )
        tested = None if test is None else _states(test, continuous, columns, column_names(concept_scores))
        options = to_json(**self.get_params() | {"continuous": None, "backend": None})
        states = (matrix(embeddings, "embeddings"), _outputs(y, continuous), scores)
        model, training = _native.Explainer.train(engine(self.backend), states, names, columns, tested, options)
        self.training_ = Answer(training, "recall")
        return self._adopt(model)

    def predict(self, embeddings: Data) -> NDArray[Any]:
        """The explainer's action in each state, or its continuous outputs."""
        if not self._is_continuous:
            return self.classes_[self._read(embeddings).actions()]
        outputs = self.decision_function(embeddings)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def decision_function(self, embeddings: Data) -> NDArray[np.float64]:
        """A column for each of `classes_`. For actions, these are logits."""
        return self._read(embeddings).outputs().reshape(-1, len(self.classes_))

    def predict_concepts(self, embeddings: Data) -> NDArray[np.float32]:
        """Probabilities, by state, level (absent, present, dominant) and concept."""
        return self._read(embeddings).probabilities().reshape(-1, 3, len(self.concept_names_))

    def evaluate(self, embeddings: Data, y: Data, concept_scores: Data = None) -> Answer:
        states = _states((embeddings, y, concept_scores), self._is_continuous, self._columns, self.concept_names_)
        return Answer(self._model.evaluate(engine(self.backend), states), "recall")

    def score(self, embeddings: Data, y: Data) -> float:
        """The fidelity."""
        return float(self.evaluate(embeddings, y)["fidelity"])

    def explain(
        self, embeddings: Data, states: Rows = None, *, against: Rows = None, action: Any = None, instead_of: Any = None
    ) -> Answer:
        """Why `action` in these rows, on average? By default all rows, and the action that is taken most.

        With `against`, the answer is what sets them apart from those rows. With `instead_of`, it is why
        the action leads that one.
        """
        return Answer(self._read(embeddings).explain(_question(states, against, action, instead_of)), "contributions")

    def contributions(
        self, embeddings: Data, states: Rows = None, *, against: Rows = None, action: Any = None, instead_of: Any = None
    ) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """As `explain`, for each state: the contributions by state, level and concept, and the biases."""
        values, bias = self._read(embeddings).contributions(_question(states, against, action, instead_of))
        return values.reshape(-1, 3, len(self.concept_names_)), bias

    def tag(self, embeddings: Data, traces: Data, concept: str | None = None) -> Answer:
        """Tags traces, given that of each state. With `concept`, lists only those that carry it."""
        return Answer(self._read(embeddings).tag(texts(traces, "traces"), concept), "traces")

    def compare(self, embeddings: Data, traces: Data, metric: Mapping[str, Mapping[Any, float]]) -> Answer:
        """Compares two controllers tag by tag. `metric` has each one's scores by trace, as a dict or a data frame."""
        controllers = list(metric.keys())
        if len(controllers) != 2:
            raise ValueError(f"metric needs two controllers, and has {controllers}")
        first, second = (dict(metric[controller].items()) for controller in controllers)
        shared = [trace for trace in first if trace in second]
        scores = [
            (name, [first[trace], second[trace]]) for name, trace in zip(texts(shared, "metric"), shared, strict=True)
        ]
        return Answer(
            self._read(embeddings).compare(texts(traces, "traces"), scores, list(map(str, controllers))), "comparison"
        )

    def gaps(self, embeddings: Data) -> Answer:
        """Which concepts these states barely exercise."""
        return Answer(self._read(embeddings).gaps(), "concepts")

    def _adopt(self, model: _native.Explainer) -> Self:
        self.concept_names_, outputs, self._is_continuous = model.names()
        self._model, self._columns, self.classes_ = model, model.columns(), labels(outputs)
        return self

    def _read(self, embeddings: Data) -> _native.Reading:
        return self._model.read(engine(self.backend), matrix(in_order(embeddings, self._columns), "embeddings", "row"))


def _outputs(y: Data, continuous: bool) -> _native.Outputs:
    values = to_numpy(y, "y")
    if continuous or values.size != len(values):
        return _native.Outputs.values(matrix(y, "y", "column"), column_names(y), not continuous)
    return _native.Outputs.actions(texts(y, "y"))


def _states(
    parts: tuple[Data, ...], continuous: bool, columns: list[str] | None, concepts: list[str] | None
) -> tuple[_native.Matrix, _native.Outputs, _native.Matrix | None]:
    embeddings, y, scores = (*parts, None)[:3]
    scores = None if scores is None else matrix(in_order(scores, concepts), "the test scores", "column")
    return matrix(in_order(embeddings, columns), "the test embeddings"), _outputs(y, continuous), scores


def _question(states: Rows, against: Rows, action: Any, instead_of: Any) -> str:
    def rows(key: str, given: Rows) -> list[int] | None:
        listed = None if given is None else list(given) if isinstance(given, Iterable) else [given]
        if listed is not None and len(listed) == 0:
            raise ValueError(f"{key} lists no rows")
        return listed

    action, instead_of = (None if name is None else texts([name], "action")[0] for name in (action, instead_of))
    return to_json(
        states=rows("states", states), against=rows("against", against), action=action, instead_of=instead_of
    )
