"""--metric, held to scikit-learn's metrics and its own cross-validation."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import densa
from densa.model.metrics import Metric
from densa.training.splits import folds, hold_out

SMALL = {"hidden": 4, "learning_rate": 0.02, "epochs": 20}
GRID = {"hidden": [1, 8], "learning_rate": [0.0003, 0.02], "epochs": 10}


@settings(max_examples=20, deadline=None)
@given(st.integers(2, 4), st.integers(0, 1000))
def test_weighted_scores_of_classes_are_scikit_learns(classes, seed):
    rng, labels = np.random.default_rng(seed), list(range(classes))
    y, weights = rng.permutation(np.arange(40) % classes), rng.random(40)
    estimates = rng.integers(1, 4, (40, classes)).astype(float)
    estimates /= estimates.sum(axis=1, keepdims=True)
    said, w = estimates.argmax(axis=1), {"sample_weight": weights}
    areas = [metrics.roc_auc_score(y == k, estimates[:, k], **w) for k in labels]
    for metric, expected in {
        Metric("accuracy"): metrics.accuracy_score(y, said, **w),
        Metric("balanced_accuracy"): metrics.balanced_accuracy_score(y, said, **w),
        Metric("f1"): metrics.f1_score(y, said, average="macro", **w),
        Metric("f1", 0): metrics.f1_score(y == 0, said == 0, **w),
        Metric("log_loss"): metrics.log_loss(y, estimates, **w),
        Metric("roc_auc"): np.average(areas, weights=np.bincount(y, weights)),
    }.items():
        outputs = estimates if metric.needs_probabilities else said
        assert metric.score(outputs, y, weights, labels) == pytest.approx(expected), metric


@pytest.mark.parametrize(
    ("typed", "scoring", "trivial", "title"),
    [
        ("ROC-AUC", "roc_auc", 0.5, "ROC AUC"),
        ("log_loss", "neg_log_loss", None, "log-loss"),
        ("f1", "f1", None, 'F1 of "1"'),
    ],
)
def test_compare_scores_in_the_chosen_metric(shop, typed, scoring, trivial, title):
    X, y = shop[0].drop("plan").to_numpy()[:150], (shop[1][:150] == "Yes").astype(int)
    comparison = densa.compare(X, y, SMALL, folds=2, repeats=1, metric=typed)
    models = {model.name: model for model in comparison.models}
    held_out = folds(y, 2, np.random.default_rng(0), stratify=True)
    cuts = [(np.delete(np.arange(150), rows), rows) for rows in held_out]
    peers = {"logistic regression": LogisticRegression()}
    for name, peer in (peers if typed == "log_loss" else peers | {"RBF SVM": SVC()}).items():
        pipeline = make_pipeline(StandardScaler(), peer)
        theirs = cross_val_score(pipeline, X, y, cv=cuts, scoring=scoring)
        assert models[name].scores == pytest.approx(np.abs(theirs), rel=1e-3)
    assert not any(model.skipped for model in comparison.models) and title in comparison.verdict
    means = [model.mean for model in comparison.models]
    assert means == sorted(means, reverse=typed != "log_loss")
    if typed == "f1":
        trivial = metrics.f1_score(y, np.ones_like(y))
    assert trivial is None or models["trivial guess"].mean == pytest.approx(trivial, abs=0.005)


def test_search_ranks_and_tests_by_the_chosen_metric(shop):
    X, y, _ = shop
    result = densa.search(X, y, GRID, metric="auc", folds=2, score_all=True)
    scores = [trial.validation_score for trial in result.trials]
    assert scores == sorted(scores, reverse=True) and scores[0] > 0.9 > scores[-1]
    test = hold_out(y, 0.2, 0, stratify=True).validation
    tested = result.training.evaluation.scored_rows.model  # The final one has seen these rows.
    area = metrics.roc_auc_score(y[test], tested.predict_estimates(X[test])[:, 1])
    assert result.best.test_score == pytest.approx(area)
    assert result.to_dict()["test"]["headline"]["value"] == pytest.approx(area)


def test_the_metric_decides_between_a_mean_and_a_median():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = X[:, 0] + 10 * (rng.random(600) < 0.25)
    for metric, loss in [("rmse", "squared"), ("mae", "absolute")]:
        for losses in (["squared", "absolute"], ["absolute", "squared"]):
            result = densa.search(X, y, SMALL | {"loss": losses}, metric=metric, folds=2)
            assert result.best.recipe.loss == loss


def test_a_median_is_compared_by_mae_beside_peers_that_predict_medians():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    noise = 20 * (rng.random(300) < 0.2)
    y, settings = X[:, 0] + noise, SMALL | {"loss": "absolute"}
    comparison = densa.compare(X, y, settings, folds=2, repeats=1)
    means = {model.name: model.mean for model in comparison.models}
    assert comparison.metric == "mae"
    assert means["trivial guess"] == pytest.approx(np.abs(y - np.median(y)).mean(), rel=0.02)
    assert means["median regression"] == pytest.approx(noise.mean(), rel=0.01)
    # Predicting the mean would cost 1.6 times the noise.
    assert max(means["gradient boosting"], means["densa"]) < 1.3 * noise.mean()
    assert densa.search(X, y, settings | {"hidden": [2, 4]}, folds=2).loss == "MAE"


def test_small_counts_are_amounts_if_the_loss_says_so():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    grid = SMALL | {"loss": "poisson", "hidden": [2, 4]}
    result = densa.search(X, rng.poisson(np.exp(X[:, 0] / 2)), grid, folds=2)
    assert (result.loss, result.metric) == ("Poisson deviance", "deviance")
    assert result.best.validation_loss == pytest.approx(1.1, abs=0.2)


def test_both_studies_take_an_exposure():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"x": rng.normal(size=300), "years": rng.uniform(0.1, 10, 300)})
    y, settings = rng.poisson(X["years"] * np.exp(X["x"] / 2)), SMALL | {"loss": "poisson"}
    model = densa.search(X, y, settings | {"hidden": [2, 4]}, folds=2, exposure="years").model
    short, long = model.predict(pl.DataFrame({"x": [0, 0], "years": [1, 7]}))
    assert long == pytest.approx(7 * short) and short == pytest.approx(1, abs=0.2)
    comparison = densa.compare(X, y, settings, folds=2, repeats=1, exposure="years")
    guess = next(own for own in comparison.models if own.name == "trivial guess")
    by_rate = metrics.mean_poisson_deviance(y, X["years"] * y.sum() / X["years"].sum())
    assert guess.mean == pytest.approx(by_rate, rel=0.05)
    with pytest.raises(densa.DensaError, match="is for counts"):
        densa.search(X, y, SMALL, exposure="years")


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ("mae", "must be accuracy, .* or log_loss"),
        (len, "must be accuracy"),
        ("roc_auc:Yes", "must be accuracy"),
        ("f1:maybe", 'names "maybe"'),
    ],
)
@pytest.mark.parametrize("study", [densa.search, densa.compare])
def test_a_metric_that_does_not_apply_is_refused(shop, study, metric, cause):
    with pytest.raises(densa.DensaError, match=cause):
        study(*shop[:2], metric=metric)


@pytest.mark.parametrize("study", [densa.search, densa.compare])
def test_a_class_too_rare_for_every_fold_is_refused(shop, study):
    with pytest.raises(densa.DensaError, match="both classes in every fold"):
        study(shop[0], pl.Series(np.arange(400) < 3), metric="roc_auc")
