"""Score a model on labelled rows, beside the best guess that needs no model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.analysis.guesses import Guess, Labelled, constant_guess, decisions, guesses_from
from densa.analysis.outcomes import Predictions
from densa.analysis.result import Result, as_json
from densa.findings import warn
from densa.model.intervals import USUAL_LEVEL
from densa.model.metrics import (
    ClassificationScores,
    Metric,
    RegressionScores,
    beats_chance,
    confusions,
    measures_of,
    median,
    score_amounts,
    score_classes,
)
from densa.model.model import Model
from densa.model.thresholds import Alarms
from densa.model.uncertainty import Blocks, Interval, Outcomes, difference, interval
from densa.wording import amount

Scores = ClassificationScores | RegressionScores
_UNKNOWN = math.nan, math.nan
_SUMMARY = (
    *("accuracy", "log_loss", "kappa", "f1_weighted", "roc_auc"),
    *("rmse", "mae", "r2", "deviance", "median_percentage_error"),
)
# Errors lean if this share have one sign, and their mean is this share of their root mean square.
# A skewed target alone meets the first for a mean, or the second for a median, but not both.
_ONE_SIDED, _BIASED = 0.75, 0.5


class PartToScore(NamedTuple):
    """With no `past` rows to go by, the guess is the best constant for the `blocks` themselves."""

    model: Model
    blocks: Iterable[Labelled]
    past: Labelled | None = None


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """What was scored, or a sample: class numbers and their probabilities, or two amounts.

    `guessed` are the baseline's answers.
    """

    model: Model
    frame: pl.DataFrame
    actual: np.ndarray
    outputs: np.ndarray
    guessed: np.ndarray | None = None
    weights: np.ndarray | None = None


class IntervalScores(NamedTuple):
    """`coverage` is the share of the targets that lie within their bounds."""

    confidence_level: float
    coverage: float
    median_width: float


class Repeats(NamedTuple):
    """How many of the rows scored repeat training rows, and the evaluation of any others."""

    rows: int
    without: "Evaluation | None"


class NewRowsTest(NamedTuple):
    """The scores on rows that are "later" in one column, or "unseen" in one or several."""

    kind: str
    columns: tuple[str, ...]
    evaluation: "Evaluation"

    def figures(self) -> dict[str, Any]:
        named = {"kind": self.kind, "column": self.columns[0], "columns": list(self.columns)}
        return named | self.evaluation.figures()


@dataclass(frozen=True)
class Headline:
    """The `measure` that a model is judged by, for it and for the `baseline`.

    `guess` is the baseline's class, if it has only one. Cost and recall are of the class
    `positive`: their `guess` is whether every row is called that, and `goal` is what a miss costs
    or the recall that was asked for.
    """

    measure: str
    value: float
    baseline: float
    beats_guess: bool
    guess: Any = None
    positive: Any = None
    goal: float | None = None
    alarms: Alarms | None = None
    interval: Interval = _UNKNOWN


@dataclass(frozen=True)
class Evaluation(Result):
    """`baseline` scores the guess called `guess_name`, and `guess` is the best constant.

    `classes` is empty in regression. `intervals` are the scores' 95% ones, by name; `interval` is
    about the predictions' ranges. A model `ranks` if its ROC AUC is clearly above chance.
    """

    scores: Scores
    baseline: Scores
    guess: Any
    scored_rows: ScoredRows = field(compare=False)
    headline: Headline
    guess_name: str
    classes: tuple[Any, ...] = ()
    interval: IntervalScores | None = None
    intervals: Mapping[str, Interval] = field(default_factory=dict)
    repeats: Repeats | None = None
    guess_is_constant: bool = True
    ranks: bool = False
    is_weighted: bool = False
    # Of the kinds of rows that score clearly worse than these.
    new_rows: tuple[NewRowsTest, ...] = ()

    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = as_json(asdict(self.scores))
        baseline = {key: getattr(self.baseline, key) for key in _SUMMARY if key in figures}
        baseline[self.headline.measure] = self.headline.baseline
        figures |= {f"{name}_interval": as_json(ends) for name, ends in self.intervals.items()}
        if self.classes:
            pairs = zip(self.classes, figures["per_class"], strict=True)
            figures["per_class"] = [{"class": label, **own} for label, own in pairs]
            figures["classes"] = list(self.classes)
        if self.interval:
            figures["interval"] = as_json(self.interval._asdict())
        if self.repeats:
            rows, without = self.repeats
            figures["repeats"] = {"rows": rows, "without": without and without.figures()}
        return figures | {
            "new_rows": [own.figures() for own in self.new_rows],
            "weighted": self.is_weighted,
            "headline": as_json(asdict(self.headline)),
            "baseline": {"name": self.guess_name, "guess": self.guess, **as_json(baseline)},
        }

    def __repr__(self) -> str:
        figures = [f"{k} {value:.4g}" for k, value in vars(self.scores).items() if k in _SUMMARY]
        return f"<Evaluation of {self.scores.rows:,} rows: {', '.join(figures)}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles have no intervals, may have no headline, and had only constant guesses."""
        state = {"scored_rows" if key == "answers" else key: own for key, own in state.items()}
        name, guess = state["scored_rows"].model.head.metric, state["guess"]
        value, baseline = (getattr(state[own], name) for own in ("scores", "baseline"))
        is_better, label = value < baseline, None
        if state["classes"]:
            is_better, label = state["scores"].accuracy_interval[0] > baseline, guess
        headline = state.get("headline") or Headline(name, value, baseline, is_better, label)
        guess_name = f"the {Metric(name).definition.guess}" if label is None else f'"{label}"'
        vars(self).update({"intervals": {}, "guess_name": guess_name} | state, headline=headline)


def evaluate_parts(parts: Sequence[PartToScore], metric: Metric | None = None) -> Evaluation:
    """Pools several tests, such as those from several points in time. Plots use the first model."""
    predictions = Predictions([part.model for part in parts])
    for number, part in enumerate(parts):
        for rows in part.blocks:
            predictions.add(rows, number)
    return evaluation_of(predictions, metric, [part.past for part in parts])


def evaluation_of(
    predictions: Predictions, metric: Metric | None, pasts: Sequence[Labelled | None] = (None,)
) -> Evaluation:
    predictions.check()
    head, outcomes = predictions.models[0].head, predictions.outcomes()
    metric = metric or Metric(head.metric)
    if math.isnan((estimate := metric.estimate(outcomes)).value):  # Its class may have no rows.
        estimate = (metric := Metric(head.metric)).estimate(outcomes)
    guesses, constant = _best_guesses(predictions, metric, pasts)
    guessed, classes = predictions.guessed(guesses, metric), tuple(predictions.classes)

    names = [*measures_of(head), *["r2"] * (not classes)]
    estimates = {
        name: estimate if metric == Metric(name) else Metric(name).estimate(outcomes)
        for name in dict.fromkeys(names)
    }
    intervals = {name: interval(own) for name, own in estimates.items()}
    values = {name: own.value for name, own in estimates.items()}
    scores = _scores(outcomes, head.metric, values, intervals.get("accuracy", _UNKNOWN))
    baseline = _scores(guessed, head.metric, {own: Metric(own).value(guessed) for own in values})

    sample = predictions.sample_of(outcomes)
    scored = _scored_rows(predictions, sample, predictions.sample_of(guessed).predicted)
    guess, name, label, ranks, alarms = constant.constant, guesses[0].name, None, False, None
    rival, is_constant = metric.estimate(guessed), guesses[0] is constant
    if isinstance(scores, ClassificationScores) and isinstance(baseline, ClassificationScores):
        guess = classes[decisions(guess[None], guess, metric, classes)[0]]
        if is_constant and metric.needs_probabilities:
            name = "each class's share"
        elif is_constant:
            name, label = f'"{guess}"', guess
        if metric == Metric("f1"):
            by_chance, f1 = _at_random(outcomes, constant.constant, baseline)
            if f1 > rival.value:
                rival, baseline = rival._replace(value=f1, influences=()), by_chance
                name, label, is_constant = "a class at random", None, False
        counts, area = scores.confusion, estimates["roc_auc"]
        ranks = beats_chance(area.value, counts.sum(axis=1) / area.design_effect)
        if metric.name in ("recall", "cost"):
            caught = int(counts[k := metric.place(classes), k])
            alarms = Alarms(caught, int(counts[k].sum()) - caught, int(counts[:, k].sum()) - caught)
            label = None if label is None else label == metric.positive
    else:
        _warn_of_bias(sample)

    gap = difference(estimate, rival)
    if metric.name == "recall":  # Any recall can be had by chance, with as many false alarms.
        balanced = Metric("balanced_accuracy", metric.positive).estimate(outcomes)
        gap = difference(balanced, balanced._replace(value=0.5, influences=()))
    figures = estimate.value, rival.value, gap.is_better is True, label
    return Evaluation(
        scores,
        baseline,
        guess,
        scored,
        Headline(metric.name, *figures, metric.positive, metric.goal, alarms, interval(estimate)),
        name,
        classes,
        _interval_scores(predictions),
        intervals,
        guess_is_constant=is_constant,
        ranks=ranks,
        is_weighted=scored.weights is not None,
    )


def _best_guesses(
    predictions: Predictions, metric: Metric, pasts: Sequence[Labelled | None]
) -> tuple[Sequence[Guess], Guess]:
    """The best kind of guess, made for each part; and the first part's of the best constant."""

    def guesses(model: Model, past: Labelled | None) -> list[Guess]:
        is_rate = bool(model.head.exposure)
        if past is None:
            count = len(predictions.classes)
            return [constant_guess(predictions.all_targets(), count, metric, is_rate)]
        targets = predictions.targets(past, model)
        return list(guesses_from(targets, past, len(predictions.classes), metric, is_rate))

    candidates = list(zip(*map(guesses, predictions.models, pasts), strict=True))
    if len(candidates) > 1 and metric.name != "recall":  # A constant's recall is 1.
        values = np.array([metric.value(predictions.guessed(own, metric)) for own in candidates])
        order = np.argsort(-values if metric.higher_is_better else values, kind="stable")
        candidates = [candidates[place] for place in order]
    return candidates[0], next(own[0] for own in candidates if own[0].constant is not None)


def _scores(
    rows: Blocks, usual: str, values: dict[str, float], accuracies: Interval = _UNKNOWN
) -> Scores:
    if "accuracy" not in values:
        return score_amounts(rows, usual, values)
    return score_classes(*confusions(rows), values["log_loss"], values["roc_auc"], accuracies)


def _scored_rows(predictions: Predictions, sample: Outcomes, guessed: np.ndarray) -> ScoredRows:
    is_weighted = any(np.any(own.weights != 1) for own in predictions.all_targets())
    model, frame = predictions.models[0], predictions.sample[0]
    outputs = sample.probabilities if sample.classes else sample.predicted
    weights = sample.weights if is_weighted else None
    return ScoredRows(model, frame, sample.actual, outputs, guessed, weights)


def _at_random(
    rows: Blocks, shares: np.ndarray, constant: ClassificationScores
) -> tuple[ClassificationScores, float]:
    """The expected scores and mean F1 of drawing classes by their shares: the best for F1."""
    counts, weights = confusions(rows)
    expected = np.outer(weights.sum(axis=1), shares)
    scores = score_classes(counts, expected, constant.log_loss, constant.roc_auc, _UNKNOWN)
    return scores, float(np.mean([own.f1 for own in scores.per_class if own.rows]))


def _interval_scores(predictions: Predictions) -> IntervalScores | None:
    if not all("width" in block for block in predictions.blocks()):
        return None
    sums = [(own["weights"] @ own["is_held"], own["weights"].sum()) for own in predictions.blocks()]
    width = median((own["width"], own["weights"]) for own in predictions.blocks())
    return IntervalScores(USUAL_LEVEL, float(np.divide(*np.sum(sums, axis=0))), width)


def _warn_of_bias(rows: Outcomes) -> None:
    if not rows.weights.any():
        return
    bias, rmse = Metric("bias").estimate(rows), Metric("rmse").value(rows)
    signs = np.sign(rows.predicted - rows.actual)
    share = np.average(signs == np.sign(bias.value), weights=rows.weights)
    count = rows.weights.sum() ** 2 / (rows.weights @ rows.weights)
    is_beyond_chance = (2 * share - 1) * np.sqrt(count) > 3
    if share >= _ONE_SIDED and is_beyond_chance and abs(bias.value) > _BIASED * rmse:
        warn(
            "decay",
            f"the errors lean one way: {share:.0%} of the predictions are too "
            f"{'high' if bias.value > 0 else 'low'}, and on average they are off by "
            f"{amount(abs(bias.value))}. The target's level or trend is not what it was in "
            "training. Retrain on the latest rows.",
        )
