import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from densa.engine import learner
from densa.engine.rows import Rows
from densa.network.network import Network, arrays_of
from densa.network.optimisers import Optimiser
from densa.training.loop import (
    OUT_OF_EPOCHS,
    Block,
    InMemory,
    LoopRules,
    State,
    shuffled,
    train,
    unchanged,
)
from densa.training.schedules import DIVERGED, STALLED, EarlyStopping, WarmUpAndDecay, constant_rate

X = np.random.default_rng(0).normal(size=(400, 3))
Y = (X[:, 0] * X[:, 1] + np.random.default_rng(1).normal(size=400) / 5 > 0).astype(float)
ROWS, TRAIN, VALIDATION = Rows(X, Y), np.arange(300), np.arange(300, 400)


def fresh(activation="relu", sizes=(3, 9, 1), output="sigmoid"):
    return State(Network.random(sizes, activation, output, seed=0), TRAIN, np.random.default_rng(0))


def rules(optimiser, schedule, patience=np.inf, order=shuffled, dropout=False):
    return LoopRules(
        optimiser, schedule, order, EarlyStopping(ROWS, VALIDATION, 0.69, patience), dropout
    )


@pytest.mark.parametrize("batch", [1, 7, 290])
def test_training_cut_short_anywhere_and_pickled_goes_on_to_the_same_weights(batch, monkeypatch):
    plan = rules(
        Optimiser("adam", batch), WarmUpAndDecay(0.02, 0.2, 4, 300 // batch + 1), dropout=True
    )
    whole, pieces = fresh(), fresh()
    assert train(whole, InMemory(ROWS), plan, 4) == OUT_OF_EPOCHS
    monkeypatch.setattr(learner, "WEIGHTS_PER_CALL", 200_000)
    calls = 0
    while pieces.epochs < 4:
        pauses = iter([None, "halt"])
        train(pieces, InMemory(ROWS), plan, 4, watcher=lambda *_, pauses=pauses: next(pauses))
        pieces, calls = pickle.loads(pickle.dumps(pieces)), calls + 1
    assert calls >= 4
    assert pieces.training_loss == whole.training_loss
    for resumed, unbroken in zip(arrays_of(pieces.network), arrays_of(whole.network), strict=True):
        assert_array_equal(resumed, unbroken)


def test_blocks_that_cut_across_batches_train_like_one_block():
    class InPieces:
        like = ROWS

        def blocks(self, order):
            for start, stop in ((0, 45), (45, 50), (50, 300)):
                rows = order[start:stop]
                yield Block(Rows(X[rows], Y[rows]), np.arange(len(rows)), last=stop == 300)

    plan, whole, pieces = rules(Optimiser("nesterov", 32), constant_rate(0.05)), fresh(), fresh()
    train(whole, InMemory(ROWS), plan, 3)
    train(pieces, InPieces(), plan, 3)
    assert_allclose(pieces.training_loss, whole.training_loss)
    assert_allclose(pieces.network.layers[0].weights, whole.network.layers[0].weights)


def test_the_history_and_the_weights_are_the_references():
    state = fresh()
    reference, losses = copy.deepcopy(state.network), []
    train(
        state, InMemory(ROWS), rules(Optimiser("sgd", 300), constant_rate(0.5), order=unchanged), 3
    )
    for _ in range(3):
        before = reference.loss(X[TRAIN], Y[TRAIN])
        reference.step(X[TRAIN], Y[TRAIN], 0.5)
        losses.append((before, reference.loss(X[VALIDATION], Y[VALIDATION])))
    assert_allclose(np.transpose([state.training_loss, state.validation_loss]), losses)


def test_it_stops_after_its_patience_and_keeps_the_best_weights():
    state, plan = (
        fresh(sizes=(3, 64, 1)),
        rules(Optimiser("adam", 16), constant_rate(0.02), patience=5),
    )
    assert train(state, InMemory(ROWS), plan, 500) == STALLED
    assert state.epochs == np.argmin(state.validation_loss) + 1 + 5
    state.set_parameters(state.best)
    assert state.network.loss(X[VALIDATION], Y[VALIDATION]) == pytest.approx(
        min(state.validation_loss)
    )


def test_an_opening_plateau_of_two_update_epochs_is_waited_out():
    state, plan = fresh("sigmoid"), rules(Optimiser("sgd", 150), constant_rate(0.5), patience=5)
    train(state, InMemory(ROWS), plan, 5000)
    assert min(state.validation_loss[:40]) > 0.66
    assert min(state.validation_loss) < 0.5


def test_divergence_stops_at_once():
    state = fresh(output="identity")
    assert (
        train(state, InMemory(ROWS), rules(Optimiser("sgd", 8), constant_rate(50)), 100) == DIVERGED
    )
    assert state.epochs == 1
