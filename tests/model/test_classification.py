import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

from densa.model.classification import Classification, number_labels


def temperature_for(logits, y):
    return Classification.learn("y", y).calibrated(logits, y, None).temperature


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=20_000) * 2
    classes = (rng.random(20_000) < expit(logits)).astype(int)
    assert temperature_for(2 * logits[:, None], classes) == pytest.approx(2, 0.05)


def test_a_few_rows_that_are_all_right_do_not_make_the_model_certain():
    classes = np.arange(60) % 2
    assert temperature_for(6.0 * classes[:, None] - 3, classes) > 0.7


@given(st.lists(st.text(), unique=True, min_size=1), st.randoms())
def test_a_label_spelt_as_in_training_keeps_its_class(classes, random):
    labels = random.choices(classes, k=20)
    places, known = number_labels(labels, classes)
    assert known == classes
    assert [classes[place] for place in places] == labels


def test_a_label_spelt_another_way_finds_its_class():
    places, known = number_labels(["1", 2.0, " TRUE", "new", "New"], [1, 2, "true"])
    assert (places.tolist(), known) == ([0, 1, 2, 3, 3], [1, 2, "true", "new"])


@pytest.mark.parametrize("classes", [2, 5])
def test_the_temperature_is_where_scipy_finds_the_least_weighted_log_loss(classes):
    rng = np.random.default_rng(0)
    logits, weights = rng.normal(size=(20_000, classes)), rng.random(20_000)
    y = (logits / np.where(weights > 0.5, 0.5, 2)[:, None] + rng.gumbel(size=logits.shape)).argmax(
        1
    )
    best = minimize_scalar(
        lambda t: log_loss(y, softmax(logits / t, axis=1), sample_weight=weights), bounds=(0.3, 3)
    )
    outputs = np.diff(logits) if classes == 2 else logits
    head = Classification.learn("y", y).calibrated(outputs, y, weights)
    assert head.temperature == pytest.approx(best.x, 0.02)
