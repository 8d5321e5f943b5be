"""Score a model on labelled rows, beside always guessing the commonest class or the mean."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from densa.analysis.headline import Headline, headline_of
from densa.analysis.prediction import in_pieces
from densa.analysis.result import Result, as_json
from densa.analysis.scoring import Metric
from densa.encoding.sampling import Reservoir, sample_size
from densa.errors import DensaError
from densa.findings import warn
from densa.model.head import Accumulator, Scored
from densa.model.intervals import USUAL_LEVEL
from densa.model.metrics import ClassificationScores, RegressionScores
from densa.model.model import Model, Predictor

_HEADLINE = (
    *("accuracy", "log_loss", "kappa", "f1_weighted", "roc_auc"),
    *("rmse", "mae", "r2", "deviance", "median_percentage_error"),
)
# Errors lean if this share have one sign, and their mean is this share of their root mean square.
# A skewed target alone meets the first for a mean, or the second for a median, but not both.
_ONE_SIDED, _BIASED = 0.75, 0.5


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """What was scored, row by row: class numbers and their probabilities, or two amounts."""

    model: Model
    frame: pl.DataFrame
    actual: np.ndarray
    outputs: np.ndarray


class IntervalScores(NamedTuple):
    """`coverage` is the share of the targets that lie within their bounds."""

    confidence_level: float
    coverage: float
    median_width: float


class Repeats(NamedTuple):
    """How many of the rows scored repeat training rows, and the evaluation of any others."""

    rows: int
    without: "Evaluation | None"


@dataclass(frozen=True)
class Evaluation(Result):
    """`baseline` scores the constant `guess`, which may be of the latest training rows alone.

    `classes` is empty in regression. There is a `headline` if the user chose a measure.
    """

    scores: ClassificationScores | RegressionScores
    baseline: ClassificationScores | RegressionScores
    guess: Any
    scored_rows: ScoredRows = field(compare=False)
    classes: tuple[Any, ...] = ()
    interval: IntervalScores | None = None
    headline: Headline | None = None
    repeats: Repeats | None = None
    guess_is_recent: bool = False

    def in_measure(self, settings: Mapping[str, Any], metric: Metric | None = None) -> Self:
        """With the headline that an estimator's settings, or a search's metric, call for."""
        scored = Scored(self.scores, self.baseline, self.guess, self.classes)
        head = self.scored_rows.model.head
        if (repeats := self.repeats) and repeats.without:
            repeats = repeats._replace(without=repeats.without.in_measure(settings, metric))
        return replace(self, headline=headline_of(scored, head, settings, metric), repeats=repeats)

    def figures(self) -> dict[str, Any]:
        figures = as_json(asdict(self.scores))
        headline = [key for key in _HEADLINE if key in figures]
        baseline = {key: as_json(getattr(self.baseline, key)) for key in headline}
        if self.classes:
            pairs = zip(self.classes, figures["per_class"], strict=True)
            figures["per_class"] = [{"class": label, **own} for label, own in pairs]
            figures["classes"] = list(self.classes)
        if self.interval:
            figures["interval"] = as_json(self.interval._asdict())
        if self.headline:
            figures["headline"] = as_json(asdict(self.headline))
        if self.repeats:
            rows, without = self.repeats
            figures["repeats"] = {"rows": rows, "without": without and without.figures()}
        return figures | {"baseline": {"guess": self.guess, **baseline}}

    def __repr__(self) -> str:
        figures = [
            f"{key} {value:.4g}" for key, value in vars(self.scores).items() if key in _HEADLINE
        ]
        return f"<Evaluation of {self.scores.rows:,} rows: {', '.join(figures)}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of densa 0.1.0 have another name for `scored_rows`."""
        vars(self).update({"scored_rows" if k == "answers" else k: v for k, v in state.items()})


def evaluate_predictions(
    model: Model,
    frame: pl.DataFrame,
    y: np.ndarray,
    soft: np.ndarray,
    training_y: np.ndarray | None = None,
) -> Evaluation:
    """Score soft predictions. The constant guess comes from `training_y`, or else from `y`."""
    if len(y) == 0:
        raise DensaError("there are no rows to score. Give at least one with a target.")
    accumulator = model.head.accumulator()
    accumulator.add(y, soft, model.exposures(frame))
    return _evaluation(model, accumulator, frame, y, soft, training_y)


def evaluate_blocks(
    model: Model,
    blocks: Iterable[pl.DataFrame],
    training_y: np.ndarray | None = None,
    predictor: Predictor | None = None,
) -> Evaluation:
    """The blocks hold the target. Of several, the `scored_rows` are an even sample.

    A `predictor` counts what there is to warn of.
    """
    predict_soft = (predictor or model).predict_soft
    frames, name = in_pieces(model, blocks), model.head.name
    first, second = next(frames), next(frames, None)
    if second is None:
        soft = predict_soft(first)
        return evaluate_predictions(model, first, first[name].to_numpy(), soft, training_y)
    accumulator = model.head.accumulator()
    reservoir = Reservoir(sample_size(8 * (first.width + len(model.head.labels))))
    covered = 0
    for frame in chain([first, second], frames):
        y, soft = frame[name].to_numpy(), predict_soft(frame)
        is_needed = accumulator.add(y, soft, model.exposures(frame))
        reservoir.add(frame, -1.0 * is_needed)
        if interval := _interval_scores(model, frame, y, soft):
            covered += round(interval.coverage * len(y))
    sample = reservoir.sample()[0]
    soft = model.predict_soft(sample)
    result = _evaluation(model, accumulator, sample, sample[name].to_numpy(), soft, training_y)
    interval = result.interval and result.interval._replace(coverage=covered / result.scores.rows)
    return replace(result, interval=interval)


def _interval_scores(
    model: Model, frame: pl.DataFrame, y: np.ndarray, soft: np.ndarray
) -> IntervalScores | None:
    if model.intervals is None:
        return None
    (low, high), y = model.bounds(frame, soft, USUAL_LEVEL).T, y.astype(np.float64)
    coverage = np.mean((low <= y) & (y <= high))
    return IntervalScores(USUAL_LEVEL, float(coverage), float(np.median(high - low)))


def _evaluation(
    model: Model,
    accumulator: Accumulator,
    frame: pl.DataFrame,
    y: np.ndarray,
    soft: np.ndarray,
    training_y: np.ndarray | None,
) -> Evaluation:
    rows = ScoredRows(model, frame, *accumulator.aligned(y, soft))
    scores, baseline, guess, classes = accumulator.result(training_y)
    if not classes:
        _warn_of_bias(rows.actual - rows.outputs)
    interval = _interval_scores(model, frame, y, soft)
    return Evaluation(scores, baseline, guess, rows, classes, interval)


def _warn_of_bias(errors: np.ndarray) -> None:
    bias, unit = errors.mean(), np.abs(errors).max() or 1.0
    share = np.mean(np.sign(errors) == np.sign(bias))
    is_beyond_chance = (2 * share - 1) * np.sqrt(len(errors)) > 3
    is_large = abs(bias) / unit > _BIASED * np.sqrt(np.mean((errors / unit) ** 2))
    if share >= _ONE_SIDED and is_beyond_chance and is_large:
        warn(
            "decay",
            f"the errors lean one way: {share:.0%} of the predictions are too "
            f"{'low' if bias > 0 else 'high'}, and on average they are off by {abs(bias):.4g}. The "
            "target's level or trend is not what it was in training. Retrain on the latest rows.",
        )
