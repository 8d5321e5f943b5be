"""Try many recipes, choose one by cross-validation or on validation rows, and test that one."""

import math
import random
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from densa.analysis.result import Result, as_json
from densa.analysis.training import Training, train_and_test
from densa.errors import DensaError
from densa.findings import Finding, carries_findings, muted, warn
from densa.io.checkpoints import Checkpoint
from densa.model.metrics import Metric, metric_for
from densa.model.recipe import Recipe, check_names, positive_number, recipe_of, whole_number
from densa.model.regression import HEAD_OF_LOSS
from densa.training.dataset import Dataset
from densa.training.diagnostics import Diverged
from densa.training.fit import Fit, FitOptions, fit, resolve
from densa.training.parallel import Cancellation, OnDone, run_tasks
from densa.training.schedules import DIVERGED
from densa.training.splits import Split, member_splits
from densa.wording import by_face, counted, setting

if TYPE_CHECKING:
    from densa.estimators.tabular import TabularEstimator

MAX_TRIALS, MAX_FOLDS = 10_000, 20
# On fewer training rows than this, one validation split ranks the trials mostly by luck.
_SMALL_TABLE, _USUAL_FOLDS = 5_000, 5
# Each holds out a different fifth, so every row is learned from and predicted out of fold.
_WINNER_MEMBERS = 5
_USUAL_LAYERS = [(8,), (32,), (128,), (32, 32), (128, 128)]
_USUAL_RATES = {
    "adam": [0.0003, 0.001, 0.003, 0.01],
    "sgd": [0.01, 0.03, 0.1, 0.3],
    "momentum": [0.001, 0.003, 0.01, 0.03],
    "nesterov": [0.001, 0.003, 0.01, 0.03],
}


@dataclass(frozen=True)
class Trial:
    """`recipe` and `parameters` are those of the model that it gives if it wins.

    Epochs, losses and any chosen metric's `validation_score` are means over the folds.
    A trial with a `failure` has no figures.
    """

    recipe: Recipe
    seconds: float
    parameters: int | None = None
    epochs: int | None = None
    training_loss: float = math.nan
    validation_loss: float = math.nan
    test_score: float | None = None
    failure: str | None = None
    validation_score: float | None = None

    @property
    def figure(self) -> float:
        """What it is ranked by."""
        return self.validation_loss if self.validation_score is None else self.validation_score

    def to_dict(self) -> dict[str, Any]:
        figures = asdict(self)
        settings = figures.pop("recipe")
        renamed = {"recipe": settings.pop("name"), "max_epochs": settings.pop("epochs")}
        return as_json(renamed | settings | figures)


@dataclass(frozen=True)
class Search(Result):
    """`trials` are ranked by any `chosen` metric, and then by their validation `loss`.

    `metric` is that of their scores. `axes` are the recipes' fields that vary, and `training` is
    the winner's.
    """

    trials: tuple[Trial, ...]
    axes: tuple[str, ...]
    loss: str
    metric: str
    seconds: float
    training: Training
    folds: int = 1
    chosen: Metric | None = None
    # The winner's settings as they would be given, and the words of a `densa train` before them.
    winner: Recipe | None = None
    command: tuple[str, ...] = ()

    @property
    def ranked_by(self) -> str:
        return self.chosen.title if self.chosen else self.loss

    @property
    def higher_is_better(self) -> bool:
        return self.chosen is not None and self.chosen.higher_is_better

    @property
    def best(self) -> Trial:
        return self.trials[0]

    @property
    def model(self) -> "TabularEstimator":
        """The winner as an estimator. Only this loads scikit-learn."""
        from densa.estimators.tabular import wrap_model

        return wrap_model(self.training.model, self.training.settings)

    def with_findings(self, findings: tuple[Finding, ...]) -> Self:
        return replace(self, findings=findings, training=self.training.with_findings(findings))

    def figures(self) -> dict[str, Any]:
        return {
            "trials": [trial.to_dict() for trial in self.trials],
            "best": self.best.to_dict(),
            "loss": self.loss,
            "folds": self.folds,
            "metric": self.metric,
            "seconds": self.seconds,
            "test": None,
            self.training.scored_on: self.training.evaluation.figures(),
        }

    def __repr__(self) -> str:
        winner = [f"{axis}={getattr(self.best.recipe, axis)!r}" for axis in self.axes]
        winner.append(f"validation {self.ranked_by} {self.best.figure:.4g}")
        return f"<Search of {counted(len(self.trials), 'trial')}, best: {', '.join(winner)}>"


class _Shared(NamedTuple):
    """What the trials share. `dataset` has its test rows only if every trial is to be tested.

    A trial trains on each of the `parts`. It is validated on the part's `test` rows, whose weights
    include the class weights; or, if there are none, on the rows that the fit held out. Whatever
    it trains on, it is judged by the `loss` and any `chosen` metric, and tested by `metric`.
    """

    dataset: Dataset
    parts: list[Dataset]
    options: FitOptions
    loss: Metric
    chosen: Metric | None
    metric: Metric

    def rank(self, trial: Trial) -> tuple[float, float]:
        if trial.failure:
            return math.inf, math.inf
        sign = -1 if self.metric.higher_is_better else 1
        return sign * (trial.validation_score or 0), trial.validation_loss


@carries_findings
def search_recipes(
    dataset: Dataset,
    recipes: Sequence[Recipe],
    options: FitOptions,
    folds: int | None = None,
    score_all: bool = False,
    on_done: OnDone | None = None,
    checkpoint: Checkpoint | None = None,
    metric: str | None = None,
    refit: bool = False,
) -> Search:
    """Trials keep no weights. The winner is trained once more, just as `train` would."""
    if score_all and dataset.test is None:
        advice = f"Raise {setting('test_size')} above 0{by_face(', or give --test', '')}."
        raise DensaError(f"{setting('score_all')} needs test rows. {advice}")
    if folds is not None and not (isinstance(folds, Integral) and 1 <= folds <= MAX_FOLDS):
        raise DensaError(f"folds must be a whole number from 1 to {MAX_FOLDS}, not {folds!r}.")
    started, settings = time.perf_counter(), [vars(recipe) for recipe in recipes]
    axes = tuple(name for name in settings[0] if len({own[name] for own in settings}) > 1)
    head, goal = dataset.head.for_loss(recipes[0].loss), options.goal
    chosen = None if metric is None else metric_for(head, metric, goal and goal.positive)
    are_squared = head.labels and all(recipe.loss == "squared" for recipe in recipes)
    loss = Metric("squared_error" if are_squared else head.usual_loss)
    measure = chosen or Metric(head.metric)
    untested, checking = replace(dataset, test=None), options._replace(n_jobs=1)
    with muted():  # The winner's own fit will give them.
        resolved = [resolve(untested, recipe, checking) for recipe in recipes]
        parts = _folds_of(untested, folds, recipes[0])
        finals = list(recipes)
        for number, recipe in enumerate(recipes):
            if parts and recipe.members is None and resolved[number].members == 1:
                finals[number] = replace(recipe, members=_WINNER_MEMBERS)
                resolved[number] = resolve(untested, finals[number], checking)
    # Networks validate on the same rows only if there are equally many of them.
    if not parts and {"name", "members"} & set(axes):
        parts = _parts(untested, _common_split(dataset))
    for test in filter(None, (part.test for part in parts)):
        measure.check_rows(test.y, test.weights)
    # A threshold matters only to scores that are made of predictions.
    if measure.needs_probabilities or not (chosen or score_all):
        checking = checking._replace(goal=None)
    tested, parts = dataset if score_all else untested, parts or [untested]
    shared = _Shared(tested, parts, checking, loss, chosen, measure)
    tasks = [partial(_run_trial, *own) for own in zip(recipes, finals, resolved, strict=True)]
    trials = _run_trials(tasks, shared, options.n_jobs, on_done, checkpoint)
    ranked = tuple(sorted(trials, key=shared.rank))
    if ranked[0].failure:
        raise Diverged("training diverged in every trial. Try lower learning rates.")
    winner = finals[trials.index(ranked[0])]
    training = train_and_test(dataset, winner, options, metric=chosen, refit=refit)
    if training.interrupted:
        raise KeyboardInterrupt
    seconds, names = time.perf_counter() - started, (loss.title, measure.name)
    return Search(ranked, axes, *names, seconds, training, len(parts), chosen, winner)


def _folds_of(dataset: Dataset, folds: int | None, recipe: Recipe) -> list[Dataset]:
    """The parts to cross-validate on: none for one split, or if the usual folds cannot be had."""
    if folds == 1 or (folds is None and len(dataset.training.y) >= _SMALL_TABLE):
        return []
    try:
        parts = _parts(dataset, dataset.cross_validation_splits(folds or _USUAL_FOLDS))
        for part in parts:
            _check_fold(part, recipe)
    except DensaError:
        if folds is None:
            return []
        raise
    return parts


def _check_fold(part: Dataset, recipe: Recipe) -> None:
    try:
        resolve(part, recipe, FitOptions(n_jobs=1))
    except DensaError as error:
        advice = f"Change {setting('folds')}; 1 is one split."
        raise DensaError(f"one fold cannot be trained on: {error} {advice}") from None


def _common_split(dataset: Dataset) -> list[Split]:
    (_, y, _, groups), random = dataset.training, np.random.default_rng(dataset.seed)
    stratify, by_time = dataset.head_type.stratified, dataset.roles.time is not None
    return member_splits(y, 1, random, stratify=stratify, groups=groups, in_time_order=by_time)


def _parts(dataset: Dataset, splits: Sequence[Split]) -> list[Dataset]:
    """A part for each split whose validation rows have any weight."""
    rows, parts = dataset.training, []
    weights = dataset.scoring_weights(rows.y, rows.weights)
    weights = np.ones(len(rows.y)) if weights is None else weights
    for split in splits:
        part, own = dataset.part(split), weights[split.validation]
        if part.test is not None and own.any():
            parts.append(replace(part, test=part.test._replace(weights=own)))
    return parts


def _run_trials(
    tasks: Sequence[partial[Trial]],
    shared: _Shared,
    n_jobs: int | None,
    on_done: OnDone | None,
    checkpoint: Checkpoint | None,
) -> list[Trial]:
    """In the tasks' order. Those that the checkpoint holds are not run again."""
    numbers, trials = range(len(tasks)), {}
    for n in numbers:
        if checkpoint and (stored := checkpoint.read(f"trial-{n}")):
            settings = stored["recipe"] | {"hidden": tuple(stored["recipe"]["hidden"])}
            trials[n] = replace(Trial(**stored), recipe=Recipe(**settings))
    waiting = [n for n in numbers if n not in trials]

    def finish(place: int, trial: Trial) -> None:
        trials[waiting[place]] = trial
        if checkpoint:
            checkpoint.keep(f"trial-{waiting[place]}", asdict(trial))
        if on_done:
            on_done(len(trials), len(tasks))

    if on_done:
        on_done(len(trials), len(tasks))
    run_tasks([tasks[n] for n in waiting], shared, n_jobs, finish)
    return [trials[n] for n in numbers]


def _run_trial(
    recipe: Recipe, final: Recipe, resolved: Recipe, shared: _Shared, cancellation: Cancellation
) -> Trial:
    """`final` is the `recipe` as it is trained if it wins, and `resolved` leaves none of it open.

    Each fit picks its best epoch on rows of its own, so that pick cannot flatter a fold's loss.
    """
    (dataset, parts, options, *_), started, figures = shared, time.perf_counter(), []

    def fitted(rows: Dataset, recipe: Recipe, options: FitOptions) -> Fit | None:
        """None if it diverged."""
        with suppress(Diverged):
            if (result := fit(rows, recipe, options, cancellation)).interrupted:
                raise KeyboardInterrupt
            if all(own.reason != DIVERGED for own in result.model.histories):
                return result
        return None

    time_limit = positive_number("the time limit", options.time_limit)
    each = options._replace(time_limit=time_limit and time_limit / len(parts))
    for part in parts:
        if (result := fitted(part, recipe, each)) is None:
            return Trial(resolved, time.perf_counter() - started, failure=DIVERGED)
        figures.append(_figures(result, part, shared))
    assert result is not None
    seconds, score = time.perf_counter() - started, None
    shares = [own.test.weights.sum() for own in parts if own.test and own.test.weights is not None]
    epochs, training_loss, loss, *scores = np.average(figures, 0, shares or None).tolist()
    parameters = result.model.parameters * (1 if final == recipe else _WINNER_MEMBERS)
    if (test := dataset.test) and (result := fitted(dataset, final, options) if shares else result):
        estimates = result.model.predict_estimates(test.frame)
        score = shared.metric.of_estimates(result.model.head, estimates, test.y, test.weights)
    trial = Trial(resolved, seconds, parameters, round(epochs), training_loss, loss, score)
    return replace(trial, validation_score=scores[0]) if scores else trial


def _figures(result: Fit, part: Dataset, shared: _Shared) -> list[float]:
    """The epochs, the losses in training and in validation, and any chosen score in validation."""
    model, rows, held_out = result.model, part.training, result.validation_indices

    def truth(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        y, weights = rows.y[indices], None if rows.weights is None else rows.weights[indices]
        return y, part.scoring_weights(y, weights)

    if part.test is None:
        validated = result.out_of_fold, *truth(held_out)
    else:
        validated = model.predict_estimates(part.test.frame), part.test.y, part.test.weights
    # A single network never trained on the rows that it held out.
    count = len(rows.y)
    trained = np.delete(np.arange(count), held_out if result.rows_trained < count else [])
    trained = trained if len(trained) else held_out
    seen = model.predict_estimates(rows.frame)[trained], *truth(trained)
    # A fold's model may lack a class, and its probabilities follow its own.
    losses = [shared.loss.of_estimates(model.head, *own) for own in (seen, validated)]
    if shared.chosen is None:
        return [model.epochs, *losses]
    shared.chosen.check_rows(*validated[1:])
    return [model.epochs, *losses, shared.chosen.of_estimates(model.head, *validated)]


def loss_for_task(recipes: Sequence[Recipe]) -> str | None:
    """The loss to infer the task from: one that implies regression, wherever it is in the grid."""
    return next((own.loss for own in recipes if own.loss in HEAD_OF_LOSS), recipes[0].loss)


def recipes_of(grid: Mapping[str, Any], trials: int | None, seed: int) -> list[Recipe]:
    """Every combination of the choices, or `trials` of them at random."""
    check_names(grid)
    choices = {name: _choices(name, given) for name, given in grid.items()}
    if all(len(own) == 1 for own in choices.values()):
        # The user varies nothing, so vary the layers and, for `plain`, the rate.
        fixed, usual = {name: own[0] for name, own in choices.items()}, {"hidden": _USUAL_LAYERS}
        rates = {"learning_rate": _USUAL_RATES[fixed.get("optimizer") or "adam"]}
        choices = usual | ({} if fixed.get("recipe") in ("tuned", "best") else rates) | choices
    count = math.prod(sizes := [len(own) for own in choices.values()])
    trials = whole_number("trials", trials) or count
    if min(count, trials) > MAX_TRIALS:
        raise DensaError(
            f"{min(count, trials):,} trials is past the limit of {MAX_TRIALS:,}. "
            f"Draw fewer at random with {setting('trials')}."
        )
    if trials > count:
        size = counted(count, "combination")
        warn("small_grid", f"the grid has only {size}; each is tried once.")
    # Combinations are drawn by number, so a large grid is never spelt out.
    numbers = sorted(random.Random(seed).sample(range(count), min(count, trials)))
    return [
        recipe_of({name: choices[name][at] for name, at in zip(choices, places, strict=True)})
        for places in np.transpose(np.unravel_index(numbers, sizes))
    ]


def _choices(name: str, given: Any) -> list[Any]:
    """The distinct choices, each checked. As layers, (16, 8) is one choice and [16, 8] is two."""
    one_network = name == "hidden" and type(given) is tuple
    one_network = one_network and all(isinstance(size, Integral) for size in given)
    if one_network or isinstance(given, str) or not isinstance(given, Iterable):
        given = [given]
    distinct = {(recipe_of({name: choice}), choice is None): choice for choice in given}
    if not distinct:
        raise DensaError(f"the grid has no choices for {name}. Give some, or leave it out.")
    return list(distinct.values())
