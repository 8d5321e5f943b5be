"""Members that see whitened inputs: what they gain, and that they work as any other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

import densa
from densa import Network, TabularClassifier, TabularRegressor
from densa.engine.rows import Rows
from densa.network.layers import Asinh
from densa.training.whitening import learn_whitening

pytestmark = pytest.mark.filterwarnings("ignore::densa.DensaWarning")


def spectra(rows, channels=30):
    """The target is a slope that is a hundredth of a level which all channels share."""
    random = np.random.default_rng(0)
    y, noise = random.normal(size=rows), random.normal(0, 0.003, (rows, channels))
    slope = 0.03 * np.outer(y, np.linspace(-1, 1, channels))
    return random.normal(size=(rows, 1)) + slope + noise, y


X, Y = spectra(1150)


@pytest.fixture(scope="module")
def model():
    return TabularRegressor(random_state=0).fit(X[:150], Y[:150])


def test_correlated_measurements_are_learned_about_as_well_as_by_ridge(model):
    ridge = RidgeCV(np.logspace(-5, 1)).fit(X[:150], Y[:150])
    ours, theirs = (np.std(own.predict(X[150:]) - Y[150:]) for own in (model, ridge))
    assert ours < 1.5 * theirs


def test_classes_are_learned_from_correlated_measurements():
    fitted = TabularClassifier(random_state=0).fit(X[:150], Y[:150] > 0)
    assert fitted.score(X[150:], Y[150:] > 0) > 0.93


def test_the_file_the_graph_and_the_trace_give_the_same_prediction(model, tmp_path):
    expected = model.predict(X[:20])
    densa.save(model, tmp_path / "m.densa")
    assert_array_equal(densa.load(tmp_path / "m.densa").predict(X[:20]), expected)
    assert model.predict(X[3:4]) == expected[3]
    onnxruntime = pytest.importorskip("onnxruntime")
    densa.to_onnx(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(str(tmp_path / "m.onnx"))
    feed = {own.name: X[:20, [n]] for n, own in enumerate(session.get_inputs())}
    assert_allclose(session.run(["prediction"], feed)[0].ravel(), expected, atol=1e-3)
    trace = densa.trace(model, X[0], Y[0], member=len(model.history_) - 1)
    densa.write_report(trace, tmp_path / "trace.html")
    assert "logarithmic" in (tmp_path / "trace.html").read_text("utf-8")


def test_reasons_name_the_users_columns_and_follow_the_signal():
    random = np.random.default_rng(0)
    level, y, other = random.normal(size=(3, 300))
    table = np.column_stack([level, level + 0.02 * y, other])
    reasons = densa.reasons(TabularRegressor(random_state=0).fit(table, y), table[:30])
    sizes = np.abs(reasons.values).mean(axis=0)
    assert sizes[2] < 0.05 * sizes[:2].min()


def test_the_number_of_threads_changes_nothing():
    wide, y = spectra(100, 300)
    predictions = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            fitted = TabularRegressor(epochs=3, random_state=0).fit(wide, y)
        predictions.append(fitted.predict(wide))
    assert_array_equal(*predictions)


@pytest.mark.parametrize("directions", [(), (0, -1)])
def test_a_folded_network_takes_the_rows_themselves(directions):
    random = np.random.default_rng(0)
    numbers = np.exp(random.normal(size=(400, 1)) + random.normal(0, 0.3, (400, 4)), dtype="f")
    numbers[:, 3] = 7  # A constant has nothing to scale.
    rows = Rows(numbers, np.log(numbers[:, 0] / numbers[:, 2]))
    whitening = learn_whitening(rows, np.arange(400), False, 0, directions)
    white, network = whitening.rows(rows).numbers, Network.random([4, 5, 1], "tanh", seed=0)
    folded = whitening.folded(network)
    assert isinstance(folded.layers[0], Asinh)
    assert_allclose(folded.forward(numbers), network.forward(white), atol=1e-4)
    if directions:
        assert (np.diff(white[numbers[:, 1].argsort(), 0]) > -1e-5).all()
    else:
        assert np.abs(np.corrcoef(white[:, :3].T) - np.eye(3)).max() < 0.3
