import math

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import densa
from densa.analysis import baselines
from densa.analysis.baselines import FoldSize, reason_to_skip
from densa.analysis.comparison import Contender, corrected_p_value, verdict_on
from densa.model.metrics import Metric
from densa.training import splits

SMALL = {"hidden": 16, "learning_rate": 0.02}


def by_name(comparison):
    return {model.name: model for model in comparison.models}


@pytest.fixture(scope="module")
def linear():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = (X[:, 0] + X[:, 1] + rng.logistic(size=200) / 3 > 0).astype(int)
    X = X * [1, 100, 0.01]
    return X, y, densa.compare(X, y, SMALL, repeats=1)


def test_a_baseline_scores_as_in_scikit_learns_own_cross_validation(linear):
    X, y, comparison = linear
    held_out = splits.folds(y, 5, np.random.default_rng(0), stratify=True)
    folds = [(np.delete(np.arange(200), rows), rows) for rows in held_out]
    theirs = cross_val_score(make_pipeline(StandardScaler(), LogisticRegression()), X, y, cv=folds)
    ours = by_name(comparison)["logistic regression"]
    assert ours.scores == pytest.approx(theirs)
    assert (ours.mean, ours.sd) == pytest.approx((theirs.mean(), theirs.std(ddof=1)))


def test_balanced_classes_give_scikit_learns_balanced_accuracy(linear):
    X, y = linear[0], linear[0][:, 0] + linear[0][:, 1] / 100 > 1.5
    y[:3] = True
    models = by_name(densa.compare(X, y, SMALL, folds=3, repeats=1, class_weight="balanced"))
    held_out = splits.folds(y, 3, np.random.default_rng(0), stratify=True)
    folds = [(np.delete(np.arange(200), rows), rows) for rows in held_out]
    baseline = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    theirs = cross_val_score(baseline, X, y, cv=folds, scoring="balanced_accuracy")
    assert models["logistic regression"].scores == pytest.approx(theirs)
    assert models["trivial guess"].mean == pytest.approx(0.5) and models["densa"].mean > 0.8


def test_on_a_linear_problem_logistic_regression_is_said_to_be_as_good(linear):
    comparison = linear[2]
    assert comparison.verdict.startswith("Logistic regression is as good as the network")
    assert len(comparison.models) == 9 and comparison.models[-1].name == "trivial guess"
    assert by_name(comparison)["decision tree"].training_mean == 1
    assert by_name(comparison)["densa"].scores[0] in comparison.seed_scores


def test_on_a_product_the_network_earns_its_place_with_any_threads():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = 1000 * X[:, 0] * X[:, 1]
    one, two = (densa.compare(X, y, SMALL, repeats=1, n_jobs=jobs) for jobs in (1, 2))
    assert one.metric == "rmse" and one.models[0].name == "densa"
    assert one.verdict.startswith("The network earns its place")
    assert len(set(one.seed_scores)) == 5
    assert [model.scores for model in one.models] == [model.scores for model in two.models]


def test_a_slow_model_is_skipped_with_the_reason(shop, monkeypatch):
    assert reason_to_skip("RBF SVM", FoldSize(5_000, 30, 2)) is None
    assert (
        reason_to_skip("RBF SVM", FoldSize(100_000, 30, 2))
        == "too slow for 100,000 rows of 30 inputs"
    )
    monkeypatch.setattr(baselines, "_LONGEST_FIT", 0)
    models = densa.compare(*shop[:2], SMALL, folds=2, repeats=1).to_dict()["models"]
    assert [bool(model["skipped"]) for model in models] == [False] * 4 + [True] * 5
    assert models[-1]["mean"] is None


def test_the_correction_widens_the_paired_t_test():
    gaps = np.random.default_rng(0).normal(0.01, 0.02, 10)
    paired = stats.ttest_1samp(gaps, 0)
    assert corrected_p_value(gaps, 0) == pytest.approx(paired.pvalue)
    shrunk = paired.statistic / math.sqrt(1 + 10 * 0.25)
    assert corrected_p_value(gaps, 0.25) == pytest.approx(2 * stats.t.sf(abs(shrunk), 9))
    assert corrected_p_value(np.zeros(10), 0.25) == 1


@pytest.mark.parametrize(
    ("trivial", "linear", "forest", "words"),
    [
        ((0.79, 0.5), (0.78, 0.5), (0.77, 0.5), "not shown to beat a trivial guess"),
        ((0.9, 0.01), (0.78, 0.5), (0.77, 0.5), "is worse than a trivial guess"),
        ((0.79, 0.5), (0.78, 0.5), (0.9, 0.01), "Random forest beats it"),
        ((0.5, 0), (0.9, 0.01), (0.7, 0.01), "Logistic regression beats the network"),
        ((0.5, 0), (0.79, 0.5), (0.9, 0.01), "and random forest is better"),
        ((0.5, 0), (0.7, 0.01), (0.9, 0.01), "but random forest is better"),
        ((0.5, 0), (0.7, 0.01), (0.81, 0.5), "though random forest is as good"),
        ((0.5, 0), (0.7, 0.01), (0.75, 0.01), "beats every rival, even random forest"),
    ],
)
def test_the_verdict_follows_the_evidence(trivial, linear, forest, words):
    names = ["densa", "trivial guess", "logistic regression", "random forest"]
    figures = zip(names, [(0.8, math.nan), trivial, linear, forest], strict=True)
    models = [Contender(name, mean=mean, p_value=p) for name, (mean, p) in figures]
    models.sort(key=lambda model: -model.mean)
    assert words in verdict_on(models, Metric("accuracy"), "logistic regression")


@pytest.mark.parametrize("counts", [{"folds": 1}, {"folds": 400}, {"repeats": 0}, {"repeats": 999}])
def test_impossible_folds_are_refused(shop, counts):
    with pytest.raises(densa.DensaError, match=r"folds|repeats"):
        densa.compare(*shop[:2], **counts)
