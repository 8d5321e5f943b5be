"""The baseline is the best guess that needs no model."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier

import densa
from densa.analysis.evaluation import PartToScore, evaluate_parts
from densa.analysis.guesses import Labelled
from densa.model.metrics import Metric

KEYS, STEPS = np.tile(np.arange(8), 48), np.arange(48).repeat(8)
NOISE = np.random.default_rng(0).normal(size=len(KEYS))
FRAME = pl.DataFrame({"x": np.random.default_rng(1).normal(size=len(KEYS))})


def model_of(y, kind=densa.TabularRegressor):
    with densa.findings.muted():
        return kind(hidden=2, epochs=2, random_state=0).fit(FRAME, y)._model


def part(y, first, last=48):
    rows = Labelled(FRAME, y, times=STEPS, keys=KEYS, key_names=["shop"], seasons=[12])
    past, test = rows.take(slice(8 * first)), rows.take(slice(8 * first, 8 * last))
    return PartToScore(model_of(y), [test], past)


def test_a_seasonal_series_is_guessed_by_the_same_month_of_the_last_year_that_is_known():
    y = KEYS * 5 + 20 * np.sin(STEPS * np.pi / 6) + NOISE
    evaluation = evaluate_parts([part(y, 24)])
    assert evaluation.guess_name == 'last season\'s value for each "shop"'
    expected = metrics.root_mean_squared_error(y[192:], np.tile(y[96:192], 2))
    assert evaluation.baseline.rmse == pytest.approx(expected)
    assert not evaluation.headline.beats_guess


def test_each_of_several_tests_is_guessed_from_its_own_past():
    y = KEYS * 50 + 3.0 * STEPS + NOISE / 10
    evaluation = evaluate_parts([part(y, 40, 44), part(y, 44)])
    guessed = np.concatenate([np.tile(y[end - 8 : end], 4) for end in (320, 352)])
    assert evaluation.guess_name == 'the last value for each "shop"'
    assert evaluation.baseline.mae == pytest.approx(np.abs(y[320:] - guessed).mean())


def test_an_entity_is_guessed_by_its_weighted_mean_and_a_new_one_by_that_of_all():
    y, weights = KEYS * 5 + NOISE, 1 + STEPS / 10
    rows = Labelled(FRAME, y, weights, keys=KEYS)
    known = (STEPS < 40) & (KEYS < 7)
    evaluation = evaluate_parts(
        [PartToScore(model_of(y), [rows.take(slice(320, None))], rows.take(known.nonzero()[0]))]
    )
    means = [np.average(y, weights=weights * known * ((k == KEYS) | (k == 7))) for k in range(8)]
    expected = metrics.mean_absolute_error(y[320:], np.tile(means, 8), sample_weight=weights[320:])
    assert evaluation.baseline.mae == pytest.approx(expected)


def test_an_entitys_class_is_guessed_by_its_commonest():
    y = np.where((KEYS % 2 == 0) != (NOISE > 1.5), "even", "odd")
    rows = Labelled(FRAME, y, keys=KEYS, key_names=["member"])
    model, test = model_of(y, densa.TabularClassifier), rows.take(slice(320, None))
    evaluation = evaluate_parts([PartToScore(model, [test], rows.take(slice(320)))])
    assert evaluation.to_dict()["baseline"]["name"] == 'the commonest class for each "member"'
    assert evaluation.baseline.accuracy == pytest.approx(np.mean(NOISE[320:] <= 1.5))


def test_the_mean_f1_is_set_beside_a_random_guess():
    y = np.digitize(NOISE, [-0.8, 0.3])
    model = model_of(y, densa.TabularClassifier)
    evaluation = evaluate_parts([PartToScore(model, [Labelled(FRAME, y)])], Metric("f1"))
    many = np.tile(y, 100)
    drawn = DummyClassifier(strategy="stratified", random_state=0).fit(many, many).predict(many)
    expected = metrics.f1_score(many, drawn, average="macro")
    assert evaluation.headline.baseline == pytest.approx(expected, abs=0.015)
    assert "random" in evaluation.guess_name and not evaluation.headline.beats_guess
