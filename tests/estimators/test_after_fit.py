"""What users do with a fitted or loaded estimator, inside scikit-learn's tools and out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import densa
from densa.version import VERSION

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"age": RANDOM.normal(40, 9, 200), "plan": RANDOM.choice(["a", "b"], 200)})
Y = np.where(X["age"] + RANDOM.normal(0, 5, 200) > 45, "p", "n")
QUICK = {"hidden": 4, "epochs": 20, "random_state": 0}


def test_the_version_is_an_attribute():
    assert densa.__version__ == VERSION


@pytest.mark.parametrize(
    "last",
    [densa.TabularClassifier(**QUICK), densa.MLPClassifier((4,), max_iter=9, random_state=0)],
)
def test_a_pipeline_is_scored_and_explained_as_it_predicts(last):
    columns = make_column_transformer(
        (StandardScaler(), ["age"]),
        (OneHotEncoder(), ["plan"]),
        sparse_threshold=0,
        verbose_feature_names_out=False,
    )
    pipeline = make_pipeline(columns, last).fit(X, Y)
    probabilities = pipeline.predict_proba(X)
    scores = densa.evaluate(pipeline, X, Y).scores
    assert scores.accuracy == pytest.approx(pipeline.score(X, Y))
    assert scores.log_loss == pytest.approx(log_loss(Y, probabilities), rel=1e-4)
    reasons = densa.reasons(pipeline, X[:20], "p")
    assert reasons.columns == ["age", "plan_a", "plan_b"]
    assert_allclose(reasons.base + reasons.values.sum(axis=1), probabilities[:20, 1], atol=1e-4)
    assert densa.explain(pipeline, X, Y).baseline == pytest.approx(scores.log_loss, rel=1e-4)


def test_cross_val_predict_says_why_a_named_class_is_not_found():
    model = densa.TabularClassifier(**QUICK, positive="p", miss_cost=5)
    with pytest.raises(densa.DensaError, match=r"cross_val_predict .* give the class's number"):
        cross_val_predict(model, X, Y, cv=2, method="predict_proba")
    model.set_params(positive=1)
    assert cross_val_predict(model, X, Y, cv=2, method="predict_proba").shape == (200, 2)


def test_a_threshold_that_is_set_decides_and_is_saved(tmp_path):
    model = densa.TabularClassifier(**QUICK).fit(X, Y)
    likeliest, probabilities = model.predict(X), model.predict_proba(X)
    model.threshold_ = cut = np.quantile(probabilities[:, 1], 0.2)
    densa.save(model, tmp_path / "m.densa")
    for own in (model, densa.load(tmp_path / "m.densa")):
        assert own.threshold_ == cut
        assert_array_equal(own.predict(X) == "p", probabilities[:, 1] >= cut)
    model.set_params(positive="n").threshold_ = 0.9
    assert_array_equal(model.predict(X) == "n", probabilities[:, 0] >= 0.9)
    with pytest.raises(densa.DensaError, match="from 0 to 1"):
        model.threshold_ = 30
    model.threshold_ = None
    assert_array_equal(model.predict(X), likeliest)


def test_a_loaded_models_clone_keeps_its_exposure(tmp_path):
    random = np.random.default_rng(1)
    policies = X.assign(years=random.uniform(0.5, 3, 200))
    claims = random.poisson(policies["years"])
    model = densa.TabularRegressor(**QUICK, loss="poisson").fit(policies, claims, exposure="years")
    densa.save(model, tmp_path / "m.densa")
    again = clone(clone(densa.load(tmp_path / "m.densa"))).fit(policies, claims)
    doubled = policies.assign(years=2 * policies["years"])
    assert_allclose(again.predict(doubled), 2 * again.predict(policies), rtol=1e-5)
