import pickle

import ccgpu
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score


@pytest.fixture
def world():
    rng = np.random.default_rng(2)
    scores = pd.DataFrame(rng.normal(size=(800, 3)), columns=["load", "loss", "delay"])
    return scores.to_numpy() @ rng.normal(size=(3, 10)), 10 * scores.to_numpy().argmax(axis=1), scores


def test_probes_find_planted_directions_and_predict_single_samples():
    rng = np.random.default_rng(3)
    y, centres = rng.integers(3, size=900), 6 * np.eye(3, 12)
    z = centres[y] + rng.normal(size=(900, 12)) + 50
    probes = pickle.loads(pickle.dumps(ccgpu.ConceptProbes().fit(z, y)))
    np.testing.assert_allclose(probes.vectors_[0, :4], np.array([2, -1, -1, 0]) / 6**0.5, atol=0.06)
    assert (probes.predict(z) == y).mean() > 0.99 and probes.predict(z[5]) == y[5] and probes.auc_.min() > 0.99
    assert ccgpu.analyze(z, probes).rank == 2

    flags = pd.DataFrame({"first": y == 0, "last": y == 2})
    probes = ccgpu.ConceptProbes("logistic").fit(z, flags)
    assert probes.names_ == ["first", "last"] and (probes.predict(z) == flags.to_numpy()).mean() > 0.99
    assert ccgpu.ConceptProbes().fit(z[:6], ["a", None, "b", np.nan, "a", "b"]).names_ == ["a", "b"]


def test_the_explainer_fits_predicts_and_explains(tmp_path, world):
    h, y, scores = world
    model = ccgpu.Explainer().fit(h[:600], y[:600], scores[:600], test=(h[600:], y[600:], scores[600:]))
    assert (
        model.training_["fidelity"]
        == (model.predict(h[600:]) == y[600:]).mean()
        == model.score(h[600:], y[600:])
        > 0.75
    )
    np.testing.assert_allclose(model.predict_concepts(h).sum(axis=1), 1, atol=1e-6)

    values, bias = model.contributions(h, action=20, instead_of=0)
    outputs = model.decision_function(h)
    np.testing.assert_allclose(values.sum(axis=(1, 2)) + bias, outputs[:, 2] - outputs[:, 0], atol=1e-4)
    answer = model.explain(h, 3, against=np.arange(4, 9), action=10)
    assert answer.to_frame()["total"].sum() == pytest.approx(outputs[3, 1] - outputs[4:9, 1].mean())

    traces = np.arange(800) // 200
    qoe = pd.DataFrame({"old": [1.0, 1, 1, 1], "new": [2.0, 3, 4, 5]})
    assert model.compare(h, traces, qoe)["comparison"][0]["difference"] == 2.5
    assert list(model.tag(h, traces).to_frame()["states"]) == [200] * 4
    assert model.gaps(h[scores["loss"] < -0.5])["concepts"][0]["concept"] == "loss"

    model.save(tmp_path / "model")
    for copy in [ccgpu.Explainer.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]:
        np.testing.assert_array_equal(copy.decision_function(h), outputs)


def test_continuous_outputs_and_cosine_scores(world):
    h, _, scores = world
    model = ccgpu.Explainer().fit(h, 2.5 * scores["delay"], scores)
    assert np.corrcoef(model.predict(h), scores["delay"])[0, 1] > 0.85
    np.testing.assert_allclose(
        ccgpu.concept_scores(h, 2 * np.eye(10)), h / np.linalg.norm(h, axis=1)[:, None], atol=1e-6
    )


def test_scikit_learn_can_drive_it(world):
    h, y, scores = world
    assert cross_val_score(ccgpu.Explainer(seed=1), h, y, cv=2, params={"concept_scores": scores}).min() > 0.75
    with pytest.raises(AttributeError, match="call fit first"):
        ccgpu.Explainer().predict(h)
