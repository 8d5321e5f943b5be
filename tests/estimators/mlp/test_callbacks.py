"""scikit-learn's callbacks, and a Ctrl-C sent from one."""

import inspect
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

from densa import MLPClassifier

callback = pytest.importorskip("sklearn.callback", reason="needs scikit-learn 1.9")
pytestmark = pytest.mark.filterwarnings("ignore")

X, y = make_classification(400, 8, random_state=0)


def classifier(**arguments):
    return MLPClassifier((8,), random_state=0, **arguments)


class Stopper(callback.FitCallback):
    def __init__(self):
        self.events = []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin")

    def on_fit_task_end(self, estimator, context):
        self.events.append("end")
        return context.task_id == 2


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_callback_is_called_for_every_epoch_and_can_stop_the_fit(solver):
    stopper = Stopper()
    model = classifier(solver=solver).set_callbacks(stopper).fit(X, y)
    assert stopper.events == ["setup", "begin", *["begin", "end"] * 3, "end", "teardown"]
    assert_array_equal(model.coefs_[0], classifier(solver=solver, max_iter=3).fit(X, y).coefs_[0])


@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 3, len(y))])
def test_scoring_monitor_scores_each_epochs_weights(weights):
    # scikit-learn 1.10 renamed both the argument and the log.
    renamed = "scoring_train" in inspect.signature(callback.ScoringMonitor).parameters
    argument, log = ("scoring_train", "train_scores") if renamed else ("scoring", "data")
    monitor = callback.ScoringMonitor(**{argument: "neg_log_loss"})
    classifier(max_iter=3).set_callbacks(monitor).fit(X, y, weights)
    rows = getattr(monitor.get_logs(), log)
    logged = [row["neg_log_loss"] for row in rows if row["task_name"] == "epoch"]
    shorter = [classifier(max_iter=n).fit(X, y, weights) for n in (1, 2, 3)]
    losses = [log_loss(y, model.predict_proba(X), sample_weight=weights) for model in shorter]
    assert_allclose(np.negative(logged), losses)


class PressesControlC(callback.FitCallback):
    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...
    def on_fit_task_end(self, estimator, context):
        if context.task_id == 2:
            signal.raise_signal(signal.SIGINT)


@pytest.fixture
def control_c_raises():
    """As in a terminal. A background job starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_control_c_keeps_the_weights_and_is_passed_on(solver, control_c_raises):
    model = MLPClassifier(solver=solver, random_state=0).set_callbacks(PressesControlC())
    with pytest.warns(UserWarning, match="interrupted"), pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert 3 <= model.n_iter_ <= 4
    whole = MLPClassifier(solver=solver, random_state=0, max_iter=model.n_iter_).fit(X, y)
    assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
