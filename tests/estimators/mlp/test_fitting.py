"""Fits in pipelines, processes, threads and pickles."""

import copy
import multiprocessing
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from densa import MLPClassifier

pytestmark = pytest.mark.filterwarnings("ignore")

X, y = make_classification(400, 8, random_state=0)


def fitted_weights(seed):
    return MLPClassifier(max_iter=30, random_state=seed).fit(X, y).coefs_[0]


def test_a_parallel_search_over_a_pipeline_scores_as_scikit_learn_does():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": np.where(X[:, 2] > 0, "p", "q")})
    columns = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["c"]))
    scores = []
    for estimator_class, jobs in (MLPClassifier, 2), (neural_network.MLPClassifier, 1):
        steps = Pipeline(
            [("columns", columns), ("mlp", estimator_class(max_iter=9, random_state=0))]
        )
        search = GridSearchCV(steps, {"mlp__alpha": [0, 1]}, scoring="neg_log_loss", n_jobs=jobs)
        scores.append(search.fit(frame, y).cv_results_["mean_test_score"])
    assert_allclose(*scores)


def test_threads_fit_at_once_and_give_what_one_would():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fitted_weights, range(8)))
    assert_array_equal(together, [fitted_weights(seed) for seed in range(8)])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_fit_works_after_a_fork():
    before = fitted_weights(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fitted_weights, [0]).get(120), before)


def test_a_pickle_holds_no_rows_and_can_train_further():
    model = MLPClassifier((4,), max_iter=2, random_state=0).fit(X, y)
    saved = pickle.dumps(model)
    assert len(saved) < X.nbytes / 5
    assert_array_equal(
        pickle.loads(saved).partial_fit(X, y).coefs_[0], model.partial_fit(X, y).coefs_[0]
    )


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_copy_made_between_partial_fits_trains_independently(copied):
    model = MLPClassifier((4,), random_state=0).partial_fit(X[:32], y[:32], classes=[0, 1])
    duplicate = copied(model)
    for each in (model, model, duplicate, duplicate):
        each.partial_fit(X[32:64], y[32:64])
    assert_array_equal(duplicate.coefs_[0], model.coefs_[0])


def test_partial_fit_keeps_no_rows_alive():
    rows = X[:32].copy()
    model, reference = MLPClassifier().partial_fit(rows, y[:32], classes=[0, 1]), weakref.ref(rows)
    del rows
    assert reference() is None and model.t_ == 32


@pytest.mark.parametrize("rows", [1, 400])
def test_changed_weights_are_used_at_once(rows):
    model = MLPClassifier((4,), max_iter=1).fit(X, y)
    model.predict_proba(X[:rows])
    model.coefs_[1][:] = 0
    model.intercepts_ = [model.intercepts_[0], [np.log(3)]]
    assert_allclose(model.predict_proba(X[:rows]), [[0.25, 0.75]] * rows)


def test_sparse_rows_too_large_to_be_dense_are_learned():
    rows = 100_000  # 80 GB if dense.
    labels = np.arange(rows) % 2
    wide = sparse.csr_array((np.ones(rows), labels * 99_999, np.arange(rows + 1)))
    model = MLPClassifier((4,), "tanh", batch_size=10_000, learning_rate_init=0.1, max_iter=2)
    assert model.set_params(random_state=0).fit(wide, labels).score(wide, labels) == 1


@pytest.mark.parametrize("library", [pd, pl])
def test_a_large_frame_converted_in_pieces_gives_what_its_array_does(library):
    table = np.random.default_rng(0).integers(-2, 3, (30_000, 40))
    frame = library.DataFrame({f"x{i}": c if i else c * 1.0 for i, c in enumerate(table.T)})
    labels, model = table[:, 0] > 0, MLPClassifier((4,), max_iter=1, random_state=0)
    expected = model.fit(table * 1.0, labels).predict_proba(table * 1.0)
    assert_array_equal(model.fit(frame, labels).predict_proba(frame), expected)
    assert list(model.feature_names_in_) == list(frame.columns)


def test_a_fit_leaves_denormals_switched_on():
    fitted_weights(0)
    assert np.float64(5e-324) * np.float64(2) > 0
