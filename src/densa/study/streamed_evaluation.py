"""Score a model on labelled rows that come a block at a time."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import polars as pl

from densa.encoding.reservoir import Reservoir, sample_size
from densa.files.scratch import Spool
from densa.model.model import Model
from densa.scoring.metrics import RegressionScores, score_numbers
from densa.scoring.pooling import ClassPool, pool_numbers
from densa.study.evaluation import (
    Answers,
    Evaluation,
    beside_commonest,
    evaluate_model,
    padded,
)
from densa.study.labels import classes_of, number_labels
from densa.study.prediction import in_pieces


def evaluate_blocks(
    model: Model, blocks: Iterable[pl.DataFrame], seen: np.ndarray | None = None
) -> Evaluation:
    """The blocks hold the target. Of several, the `answers` are for an even sample."""
    frames = in_pieces(model, blocks)
    first, second = next(frames), next(frames, None)
    if second is None:
        return evaluate_model(model, first, first[model.target.name].to_numpy(), seen)
    reservoir = Reservoir(sample_size(8 * (first.width + len(classes_of(model)))))
    score = _score_classes if model.task == "classification" else _score_numbers
    return score(model, chain([first, second], frames), reservoir, seen)


def _score_classes(
    model: Model, frames: Iterable[pl.DataFrame], reservoir: Reservoir, seen: np.ndarray | None
) -> Evaluation:
    classes, name = classes_of(model), model.target.name
    pool = ClassPool(len(classes))
    for frame in frames:
        actual, classes = number_labels(frame[name].to_list(), classes)
        # Every class gets a row into the sample, so that each can be plotted.
        handicap = np.zeros(frame.height)
        present, first_rows = np.unique(actual, return_index=True)
        handicap[first_rows[~np.isin(present, np.flatnonzero(pool.confusion.any(axis=1)))]] = -1
        reservoir.add(frame, handicap)
        probabilities = model.probabilities(frame)
        pool.add(actual, model.decide(probabilities), padded(probabilities, classes))
    sample = reservoir.sample()[0]
    actual = number_labels(sample[name].to_list(), classes)[0]
    answers = Answers(model, sample, actual, padded(model.probabilities(sample), classes))
    return beside_commonest(pool.scores(), answers, classes, seen)


def _score_numbers(
    model: Model, frames: Iterable[pl.DataFrame], reservoir: Reservoir, seen: np.ndarray | None
) -> Evaluation:
    name, parts, means = model.target.name, [], []
    with Spool() as targets:  # A guess can be scored only once the mean is known.
        for frame in frames:
            y = frame[name].cast(pl.Float64)
            parts.append(score_numbers(y.to_numpy(), model.predict(frame)))
            means.append(y.to_numpy().mean())
            targets.put(y.to_frame())
            reservoir.add(frame)

        def always(guess: float) -> list[RegressionScores]:
            return [score_numbers(y[name].to_numpy(), np.full(y.height, guess)) for y in targets]

        mean = float(np.average(means, weights=[part.rows for part in parts]))
        guess = mean if seen is None else float(np.mean(seen.astype(np.float64)))
        spread = pool_numbers(always(mean)).rmse
        baseline = pool_numbers(always(guess), spread)
    sample = reservoir.sample()[0]
    answers = Answers(
        model, sample, sample[name].cast(pl.Float64).to_numpy(), model.predict(sample)
    )
    return Evaluation(pool_numbers(parts, spread), baseline, guess, answers)
