"""What users do with a fitted or loaded estimator, inside scikit-learn's tools and out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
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
