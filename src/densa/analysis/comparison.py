"""Does the network earn its place? Cross-validate it beside the classic models."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtr
from sklearn.base import BaseEstimator
from threadpoolctl import ThreadpoolController

from densa.analysis.baselines import LINEAR, TRIVIAL, Fitted, baselines_for, fit_baseline
from densa.analysis.result import Result
from densa.errors import DensaError
from densa.model.metrics import Metric, metric_for
from densa.model.recipe import Recipe
from densa.training.dataset import Dataset, Examples
from densa.training.encode import head_for
from densa.training.fit import FitOptions, fit
from densa.training.parallel import Cancellation, OnDone, Task, jobs_for, run_tasks
from densa.training.splits import Split
from densa.wording import by_face, figure, setting

NETWORK = "densa"
SIGNIFICANT = 0.05
SEEDS = 5
MAX_FOLDS = 1_000
# With fewer folds in all, the test misses even a wide gap.
_ENOUGH_FOLDS = 10
# A lead with a higher p-value than this is under about one standard error: a tie on any folds.
_PROMISING = 0.4
# The training score is taken on at most this many rows.
_ENOUGH_ROWS = 2_000
_thread_pools = cache(ThreadpoolController)  # Finding them takes longer than a small fit.


class Folds(NamedTuple):
    """What every fit of a comparison shares."""

    dataset: Dataset
    cuts: Sequence[Split]
    metric: Metric
    recipe: Recipe
    options: FitOptions


class FoldResult(NamedTuple):
    score: float
    training_score: float
    seconds: float
    predict_seconds: float


@dataclass(frozen=True)
class Contender:
    """`scores` are by fold, the times are means, and `p_value` is for the gap to the network."""

    name: str
    scores: tuple[float, ...] = ()
    mean: float = math.nan
    sd: float = math.nan
    training_mean: float = math.nan
    seconds: float = math.nan
    predict_seconds: float = math.nan
    p_value: float = math.nan
    skipped: str | None = None


@dataclass(frozen=True)
class Comparison(Result):
    """`models` are ranked. `seed_scores` are the network's on the first fold, one for each seed.

    `positive` is the class whose F1 is the `metric`, if it is.
    """

    models: tuple[Contender, ...]
    metric: str
    higher_is_better: bool
    task: str
    target: str
    rows: int
    folds: int
    repeats: int
    seed_scores: tuple[float, ...]
    verdict: str
    positive: Any = None

    @property
    def title(self) -> str:
        return Metric(self.metric, self.positive).title

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.models)} models: {self.verdict}>"


def compare_models(
    dataset: Dataset,
    recipe: Recipe,
    options: FitOptions,
    folds: int,
    repeats: int,
    on_done: OnDone | None = None,
    metric: str | None = None,
) -> Comparison:
    """Every model gets the same folds of the training rows, and encodes within each.

    Weights of rows and of classes hold for fitting and for scoring.
    """
    head, rows = head_for(dataset, recipe.loss), len(dataset.training.y)
    measure = metric_for(head, metric, options.goal and options.goal.positive)
    for name, n, least, most in ("folds", folds, 2, rows - 1), ("repeats", repeats, 1, MAX_FOLDS):
        if not (isinstance(n, Integral) and least <= n <= most):
            raise DensaError(f"{name} must be a whole number from {least} to {most:,}, not {n!r}.")
    if folds * repeats > MAX_FOLDS:
        raise DensaError(f"{folds * repeats:,} folds in all is past the limit of {MAX_FOLDS:,}.")
    repeats = 1 if dataset.roles.time else repeats
    cuts = dataset.cross_validation_splits(folds, repeats)
    y, weights = dataset.training.y, dataset.training.weights
    for cut in cuts:
        measure.check_rows(y[cut.validation], None if weights is None else weights[cut.validation])
    baselines = baselines_for(dataset, max(len(cut.train) for cut in cuts), head, measure)
    skipped = {name: own for name, own in baselines.items() if isinstance(own, str)}

    # The network takes the first fold `SEEDS` times over, and then each of the others.
    each = [0] * SEEDS + list(range(1, len(cuts)))
    seeds = np.random.SeedSequence(dataset.seed).generate_state(len(each)).tolist()
    tasks: list[tuple[str, Task[Any]]]
    tasks = [(NETWORK, partial(_network_on_fold, *pair)) for pair in zip(seeds, each, strict=True)]
    for name in [name for name in baselines if name not in skipped]:
        tasks += [(name, partial(_baseline_on_fold, baselines[name], n)) for n in range(len(cuts))]
    shared = Folds(dataset, cuts, measure, recipe, options._replace(n_jobs=1))
    results = _run(tasks, shared, options.n_jobs, on_done)

    reseeded, results[NETWORK] = results[NETWORK][:SEEDS], results[NETWORK][SEEDS - 1 :]
    ratio = sum(len(cut.validation) for cut in cuts) / sum(len(cut.train) for cut in cuts)
    models = [_contender(name, own, results[NETWORK], ratio) for name, own in results.items()]
    models += [Contender(name, skipped=reason) for name, reason in skipped.items()]
    sign = -1 if measure.higher_is_better else 1
    models.sort(key=lambda model: math.inf if model.skipped else sign * model.mean)
    ranked = [model for model in models if not model.skipped]
    more = setting("folds", 5) + by_face(" ", ", ") + setting("repeats", 4)
    more = setting("folds", _ENOUGH_FOLDS) if dataset.roles.time else more
    more_folds = more if len(cuts) < _ENOUGH_FOLDS else None
    verdict = verdict_on(ranked, measure, LINEAR[head.metric], more_folds)
    if dataset.weight_by_label is not None:
        verdict += f" Each {measure.title} counts the classes by their weights."
    elif metric is None and head.labels and np.bincount(dataset.values).max() > 0.9 * rows:
        verdict += f" Accuracy says little of rare classes: try {setting('metric', 'roc_auc')}."
    if dataset.training.weights is not None:
        verdict += " Each score counts the rows by their weights."
    return Comparison(
        tuple(models),
        measure.name,
        measure.higher_is_better,
        head.task,
        dataset.target,
        rows,
        folds,
        repeats,
        tuple(result.score for result in reseeded),
        verdict,
        measure.positive,
    )


def _run(
    tasks: list[tuple[str, Task[Any]]], folds: Folds, n_jobs: int | None, on_done: OnDone | None
) -> dict[str, list[Any]]:
    """The results by the name of their task, in the tasks' order."""
    results: dict[int, Any] = {}

    def finish(number: int, result: Any) -> None:
        results[number] = result
        if on_done:
            on_done(len(results), len(tasks))

    jobs = jobs_for(n_jobs)  # Counted first, as the limit on BLAS would bring it down to one.
    with _thread_pools().limit(limits=1, user_api="blas"):
        run_tasks([task for _, task in tasks], folds, jobs, finish)
    by_name = defaultdict(list)
    for number, (name, _) in enumerate(tasks):
        by_name[name].append(results[number])
    return by_name


def _network_on_fold(seed: int, fold: int, folds: Folds, cancellation: Cancellation) -> FoldResult:
    def fit_network(part: Dataset) -> Fitted:
        result = fit(replace(part, seed=seed), folds.recipe, folds.options, cancellation)
        if result.interrupted:
            raise KeyboardInterrupt
        model = result.model
        return model.predict_estimates if folds.metric.needs_probabilities else model.predict

    return _score_fold(folds, fold, fit_network)


def _baseline_on_fold(
    baseline: BaseEstimator, fold: int, folds: Folds, _: Cancellation
) -> FoldResult | str:
    """The result, or why there is none."""
    try:
        with _thread_pools().limit(limits=1, user_api="openmp"):
            return _score_fold(folds, fold, partial(fit_baseline, baseline, folds.metric))
    except ValueError as error:
        return f"it could not be fitted: {str(error).splitlines()[0]}"


def _score_fold(folds: Folds, fold: int, fit_model: Callable[[Dataset], Fitted]) -> FoldResult:
    dataset, part = folds.dataset, folds.dataset.part(folds.cuts[fold])
    assert part.test is not None
    started = time.perf_counter()
    predict = fit_model(part)
    fitted = time.perf_counter()
    predictions = predict(part.test.frame)
    predicted = time.perf_counter()

    def score(predictions: np.ndarray, rows: Examples) -> float:
        weights = dataset.scoring_weights(rows.y, rows.weights)
        return folds.metric.score(predictions, rows.y, weights, part.head.labels)

    count = len(part.training.y)
    some = pl.int_range(count, eager=True).sample(min(_ENOUGH_ROWS, count), seed=0).to_numpy()
    seen = part.training.take(some)
    scores = score(predictions, part.test), score(predict(seen.frame), seen)
    return FoldResult(*scores, fitted - started, predicted - fitted)


def _contender(
    name: str, results: Sequence[Any], network: Sequence[FoldResult], test_to_training: float
) -> Contender:
    if reasons := [result for result in results if isinstance(result, str)]:
        return Contender(name, skipped=reasons[0])
    scores = tuple(result.score for result in results)
    if not np.isfinite(scores).all():
        return Contender(name, skipped="its predictions were not finite")
    mean, training_mean, *times = np.mean(results, axis=0).tolist()
    gaps = np.subtract(scores, [result.score for result in network])
    p_value = math.nan if name == NETWORK else corrected_p_value(gaps, test_to_training)
    sd = statistics.stdev(scores)
    return Contender(name, scores, mean, sd, training_mean, times[0], times[1], p_value)


def corrected_p_value(differences: np.ndarray, test_to_training: float) -> float:
    """Two-sided, by Nadeau and Bengio's corrected resampled t-test.

    Folds share training rows, so their scores are not independent. The variance of the mean is
    therefore widened by the ratio of test rows to training rows.
    """
    if np.ptp(differences) == 0:
        return 0.0 if differences[0] else 1.0
    differences = differences / np.abs(differences).max()
    variance = differences.var(ddof=1) * (1 / len(differences) + test_to_training)
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / np.sqrt(variance)))


def verdict_on(
    ranked: Sequence[Contender], metric: Metric, linear: str, more_folds: str | None = None
) -> str:
    """The network against the trivial guess, then the `linear` model, then the best baseline.

    If the folds were too few, `more_folds` are the settings that give enough.
    """
    names = [model.name for model in ranked]
    network = ranked[names.index(NETWORK)]
    baselines = {model.name: model for model in ranked if model is not network}
    ahead = names[: names.index(NETWORK)]
    better = [name for name in ahead if baselines[name].p_value < SIGNIFICANT]
    tied = [name for name in baselines if baselines[name].p_value >= SIGNIFICANT]

    def figures(name: str) -> str:
        theirs, ours = (figure(own.mean, metric.name, True) for own in (baselines[name], network))
        p = baselines[name].p_value
        title = "" if metric.name.endswith("accuracy") else f"{metric.title} "
        scores = f"{theirs} against the network's {ours}"
        return f"({title}{scores}, {'p < 0.001' if p < 0.001 else f'p = {p:.2g}'})"

    beaten = f" {_capital(better[0])} beats it {figures(better[0])}." if better else ""
    behind = [name for name in (TRIVIAL, linear) if name in tied and name not in ahead]
    undecided = [name for name in behind if baselines[name].p_value < _PROMISING]
    if more_folds and undecided and not {TRIVIAL, linear} & set(better):
        rival = "a trivial guess" if undecided[0] == TRIVIAL else linear
        return (
            f"The network is ahead of {rival} {figures(undecided[0])}, but "
            f"{len(network.scores)} folds are too few to tell if that is luck. "
            f"Run again with {more_folds}.{beaten}"
        )
    if TRIVIAL in better + tied:
        how = "worse than" if TRIVIAL in better else "not shown to beat"
        lead = f"The network is {how} a trivial guess {figures(TRIVIAL)}."
        return lead + (beaten if better[:1] != [TRIVIAL] else "")
    if linear in better:
        return f"{_capital(linear)} beats the network {figures(linear)}: use the simpler model."
    if linear in tied:
        lead = f"{_capital(linear)} is as good as the network, as far as these folds can tell"
        if better:
            return f"{lead} {figures(linear)}, and {better[0]} is better {figures(better[0])}."
        return f"{lead} {figures(linear)}: use the simpler model."
    simplest = linear if linear in baselines else TRIVIAL
    if better:
        return f"The network beats {simplest}, but {better[0]} is better {figures(better[0])}."
    if tied:
        return (
            f"The network earns its place: it beats {simplest} {figures(simplest)}, though "
            f"{tied[0]} is as good {figures(tied[0])}."
        )
    best = next(iter(baselines))
    return f"The network earns its place: it beats every rival, even {best} {figures(best)}."


def _capital(words: str) -> str:
    return words[0].upper() + words[1:]
