"""The same arguments, data and seed give scikit-learn's model."""

import inspect
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import has_fit_parameter

from densa.errors import DensaWarning
from densa.estimators.mlp import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(130, 7))
WEIGHTS = RANDOM.uniform(0.2, 3, len(X))
WORDS = np.where(X[:, 0] * X[:, 1] + X[:, 2] > 0, "yes", "no")
TARGETS = {
    "binary": WORDS,
    "multiclass": X[:, :4].argmax(axis=1) * 10,
    "multilabel": (X[:, :3] > 0.2).astype(int),
    "number": X[:, 0] * X[:, 1] + X[:, 2],
    "numbers": X[:, :3] ** 2,
    "counts": RANDOM.poisson(np.exp(X[:, 0] / 2)),
}
# scikit-learn's MLP in 1.6 has no row weights or Poisson loss, and cannot stop early on text.
BEFORE_1_7 = not has_fit_parameter(neural_network.MLPClassifier(), "sample_weight")
WEIGHTED = {} if BEFORE_1_7 else {"sample_weight": WEIGHTS}
if BEFORE_1_7:
    del TARGETS["counts"]
    TARGETS["binary"] = (WORDS == "yes") * 5


def pair(task, **arguments):
    arguments = {"hidden_layer_sizes": (9, 5), "random_state": 3, "max_iter": 20, **arguments}
    if task == "counts":
        arguments["loss"] = "poisson"
    estimator_class = MLPRegressor if task in ("number", "numbers", "counts") else MLPClassifier
    return estimator_class(**arguments), getattr(neural_network, estimator_class.__name__)(
        **arguments
    )


def assert_same(ours, theirs, rows=X, tolerance=1e-8):
    for name, expected in vars(theirs).items():
        if name.startswith("_") or not name.endswith("_"):
            continue
        found = getattr(ours, name)
        if name in ("coefs_", "intercepts_"):
            for array, other in zip(found, expected, strict=True):
                assert array.dtype == other.dtype
                assert_allclose(array, other, atol=tolerance)
        elif expected is None or np.asarray(expected).dtype.kind != "f":
            assert_array_equal(found, expected, strict=True, err_msg=name)
        else:
            assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=name)
    for some in rows, rows[:2]:
        if hasattr(theirs, "predict_proba"):
            assert_array_equal(ours.predict(some), theirs.predict(some), strict=True)
        method = "predict_proba" if hasattr(theirs, "predict_proba") else "predict"
        found, expected = getattr(ours, method)(some), getattr(theirs, method)(some)
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance, strict=True)


@given(
    task=st.sampled_from(list(TARGETS)),
    weighted=st.booleans(),
    arguments=st.fixed_dictionaries(
        {
            "hidden_layer_sizes": st.sampled_from([(), 6, (17, 3), [4, 9, 5]]),
            "activation": st.sampled_from(["identity", "logistic", "tanh", "relu"]),
            "solver": st.sampled_from(["adam", "sgd"]),
            "batch_size": st.sampled_from(["auto", 16, 50, 999]),
            "learning_rate": st.sampled_from(["constant", "invscaling", "adaptive"]),
            "alpha": st.sampled_from([0, 1e-4, 0.5]),
            "momentum": st.sampled_from([0, 0.9]),
            "nesterovs_momentum": st.booleans(),
            "shuffle": st.booleans(),
            "early_stopping": st.booleans(),
            "n_iter_no_change": st.sampled_from([2, 10]),
            "tol": st.sampled_from([1e-4, 1e-2]),
            "random_state": st.integers(0, 99),
        }
    ),
)
def test_any_arguments_give_the_same_model(task, weighted, arguments):
    weights = WEIGHTED if weighted else {}
    assert_same(*(m.fit(X, TARGETS[task], **weights) for m in pair(task, **arguments)))


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "numbers"])
def test_one_row_batches_give_the_same_model(task, solver):
    models = pair(task, batch_size=1, solver=solver, max_iter=3, activation="tanh")
    assert_same(*(model.fit(X, TARGETS[task], **WEIGHTED) for model in models))


@pytest.mark.parametrize("task", TARGETS)
def test_lbfgs_gives_the_same_model(task):
    models = pair(task, solver="lbfgs", activation="tanh", alpha=0.1, max_iter=15)
    assert_same(*(model.fit(X, TARGETS[task], **WEIGHTED) for model in models), tolerance=1e-6)


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("task", TARGETS)
def test_warm_start_gives_the_same_model(task, early_stopping):
    ours, theirs = pair(task, warm_start=True, max_iter=6, early_stopping=early_stopping)
    for _ in range(3):
        assert_same(ours.fit(X, TARGETS[task]), theirs.fit(X, TARGETS[task]))


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("task", TARGETS)
def test_partial_fit_gives_the_same_model(task, solver):
    y, models = TARGETS[task], pair(task, solver=solver, batch_size=8, learning_rate="invscaling")
    known = {"classes": np.unique(y)} if task in ("binary", "multiclass") else {}
    known = {"classes": [0, 1, 2]} if task == "multilabel" else known
    for start in range(0, 120, 20):
        for model in models:
            model.partial_fit(X[start : start + 20], y[start : start + 20], **known)
            model.coefs_[0][0] *= 0.5
    assert_same(*models)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_partial_fit_on_single_batches_follows_whatever_changes_between_calls(solver):
    y, models = TARGETS["binary"], pair("binary", solver=solver, batch_size="auto")
    changes = [
        {},
        {"alpha": 0.5},
        {"batch_size": 7},
        {"batch_size": "auto"},
        {"activation": "tanh"},
    ]
    calls = [(change, np.asarray, 20) for change in changes]
    for change, form, rows in [*calls, ({}, sparse.csr_array, 20), ({}, np.asarray, 9)]:
        for model in 2 * list(models):
            model.set_params(**change).partial_fit(form(X[:rows]), y[:rows], classes=np.unique(y))
            model.coefs_[0][0] *= 0.5
    assert_same(*models)


def test_partial_fit_continues_with_the_optimiser_of_fit():
    y = TARGETS["binary"]
    assert_same(*(model.fit(X, y).partial_fit(X, y) for model in pair("binary")))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize(
    "form",
    [
        lambda X: sparse.csr_matrix(X * (X > 0)),
        lambda X: sparse.csc_array(X * (X > 0)),
        lambda X: pd.DataFrame(X, columns=list("abcdefg")),
        lambda X: pl.DataFrame(X, schema=list("abcdefg")),
        lambda X: (X * 2).astype(int),
        np.asfortranarray,
        np.ndarray.tolist,
    ],
)
def test_every_form_of_x_gives_the_same_model(form, solver):
    rows, y = form(X), pd.Series(TARGETS["binary"])
    models = pair("binary", solver=solver, max_iter=8)
    assert_same(*(model.fit(rows, y) for model in models), rows=rows, tolerance=1e-7)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.float32, float, str, object])
def test_labels_keep_their_type(dtype):
    y = WORDS if dtype is object else X[:, 0] > 0
    assert_same(*(model.fit(X, y.astype(dtype)) for model in pair("binary", max_iter=2)))


def test_one_class_gives_the_same_model():
    assert_same(*(model.fit(X, np.full(len(X), 7)) for model in pair("binary")))


def test_sparse_labels_come_back_sparse():
    y = sparse.csr_matrix(TARGETS["multilabel"])
    ours, theirs = (model.fit(X, y).predict(X) for model in pair("multilabel"))
    assert type(ours) is type(theirs)
    assert_array_equal(ours.toarray(), theirs.toarray())


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_float32_gives_the_same_types_and_nearly_the_same_numbers(solver):
    narrow = X.astype(np.float32)
    models = [
        m.fit(narrow, TARGETS["multiclass"]) for m in pair("multiclass", solver=solver, max_iter=8)
    ]
    assert_same(*models, rows=narrow, tolerance=1e-4)
    assert_same(*models, rows=X, tolerance=1e-4)


def test_a_generator_is_left_where_scikit_learn_leaves_it():
    models = pair("binary", early_stopping=True)
    for model in models:
        model.set_params(random_state=np.random.RandomState(5)).fit(X, TARGETS["binary"])
    assert_same(*models)
    assert models[0].random_state.rand() == models[1].random_state.rand()


def test_no_seed_means_the_global_generator():
    models = pair("number", random_state=None)
    for model in models:
        np.random.seed(4)
        model.fit(X, TARGETS["number"])
    assert_same(*models)


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("schedule", ["constant", "adaptive"])
def test_verbose_prints_the_same(schedule, early_stopping, capsys):
    printed = []
    settings = {"solver": "sgd", "tol": 0.5, "n_iter_no_change": 1, "verbose": True}
    for model in pair("binary", learning_rate=schedule, early_stopping=early_stopping, **settings):
        model.fit(X, TARGETS["binary"])
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1] != ""


def test_the_same_warnings_are_given():
    raised = []
    for model in pair("binary", batch_size=999):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, TARGETS["binary"][:, None])
        raised.append([(w.category, str(w.message)) for w in caught if w.category != DensaWarning])
    assert raised[0] == raised[1]
    assert raised[0][-1][0] is ConvergenceWarning


@pytest.mark.parametrize("task", ["binary", "number"])
def test_the_constructor_begins_with_scikit_learns_arguments(task):
    ours, theirs = (
        [(p.name, p.default, p.kind) for p in inspect.signature(type(model)).parameters.values()]
        for model in pair(task)
    )
    if BEFORE_1_7:
        ours = [parameter for parameter in ours if parameter[0] != "loss"]
    assert ours[: len(theirs)] == theirs
