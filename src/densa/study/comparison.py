"""Does the network earn its place? Cross-validate it beside the classic models."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from densa.encoding.encoder import learn_encoder
from densa.errors import DensaError
from densa.model.recipe import Recipe
from densa.model.validation import Split
from densa.notebook import ShowsItself
from densa.scoring import splits
from densa.scoring.significance import corrected_p_value
from densa.study.contest import Contest, Outcome, network_on_fold, rival_on_fold
from densa.study.json_values import plain
from densa.study.measures import metric_for
from densa.study.problem import Problem
from densa.study.rivals import Size, reason_to_skip, rivals_for
from densa.study.tasks import OnDone, jobs_for, run_tasks
from densa.study.training import Controls, match_classes
from densa.study.verdict import NETWORK, verdict_on

SEEDS = 5
MAX_FOLDS = 1_000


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
class Comparison(ShowsItself):
    """`models` are ranked. `seed_scores` are the network's on the first fold, one for each seed."""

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

    def to_dict(self) -> dict[str, Any]:
        return plain(asdict(self))

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.models)} models: {self.verdict}>"


def compare_models(
    problem: Problem,
    recipe: Recipe,
    controls: Controls,
    folds: int,
    repeats: int,
    on_done: OnDone | None = None,
) -> Comparison:
    """Every model gets the same folds of `problem.training`, and encodes within each."""
    _check_counts(folds, repeats, problem.training.height)
    repeats = 1 if problem.split.time else repeats
    cuts = _cut(problem, folds, repeats)
    size = _size_of(problem, cuts)
    rivals = rivals_for(size, problem.split.seed)
    skipped = {name: reason for name in rivals if (reason := reason_to_skip(name, size))}

    tasks = {NETWORK: _network_tasks(recipe, len(cuts), problem.split.seed)}
    for name in [name for name in rivals if name not in skipped]:
        tasks[name] = [partial(rival_on_fold, rivals[name], fold) for fold in range(len(cuts))]
    contest = Contest(problem, cuts, replace(controls, n_jobs=1), match_classes(problem, controls))
    outcomes = _run(tasks, contest, controls.n_jobs, on_done)

    reseeded, outcomes[NETWORK] = outcomes[NETWORK][:SEEDS], outcomes[NETWORK][SEEDS - 1 :]
    ratio = sum(len(cut.held) for cut in cuts) / sum(len(cut.kept) for cut in cuts)
    models = [_contender(name, own, outcomes[NETWORK], ratio) for name, own in outcomes.items()]
    models += [Contender(name, skipped=reason) for name, reason in skipped.items()]
    classify = problem.task == "classification"
    models.sort(key=lambda m: math.inf if m.skipped else -m.mean if classify else m.mean)
    verdict = verdict_on([model for model in models if not model.skipped], problem.task)
    if contest.class_weight is not None:
        verdict += " Each accuracy counts the classes by their weights."
    return Comparison(
        tuple(models),
        metric_for(problem.task),
        classify,
        problem.task,
        problem.target,
        problem.training.height,
        folds,
        repeats,
        tuple(outcome.score for outcome in reseeded),
        verdict,
    )


def _check_counts(folds: int, repeats: int, rows: int) -> None:
    if not (isinstance(folds, Integral) and 2 <= folds < rows):
        raise DensaError(f"folds must be a whole number from 2 to {rows - 1:,}, not {folds!r}.")
    if not (isinstance(repeats, Integral) and repeats > 0):
        raise DensaError(f"repeats must be a whole number above 0, not {repeats!r}.")
    if folds * repeats > MAX_FOLDS:
        raise DensaError(f"{folds * repeats:,} folds in all is past the limit of {MAX_FOLDS:,}.")


def _cut(problem: Problem, folds: int, repeats: int) -> list[Split]:
    y = problem.training[problem.target].to_numpy()
    rows, random = np.arange(len(y)), np.random.default_rng(problem.split.seed)
    if problem.split.time:
        # Each stretch of time is predicted from all that came before it.
        return [Split(rows[: held[0]], held) for held in np.array_split(rows, folds + 1)[1:]]
    classes = problem.task == "classification"
    cuts = [
        Split(np.delete(rows, held), held)
        for _ in range(repeats)
        for held in splits.folds(y, folds, random, classes=classes, groups=problem.groups)
    ]
    if not all(len(cut.held) for cut in cuts):
        what = "rows" if problem.groups is None else "groups"
        raise DensaError(f"there are too few {what} for {folds} folds. Lower --folds.")
    return cuts


def _size_of(problem: Problem, cuts: Sequence[Split]) -> Size:
    """This encoder only counts the inputs: no model sees it."""
    encoder = learn_encoder(problem.training, scaling="standard", columns=problem.columns)
    classes = problem.training[problem.target].n_unique() if problem.task == "classification" else 0
    return Size(max(len(cut.kept) for cut in cuts), encoder.numbers + encoder.indicators, classes)


def _network_tasks(recipe: Recipe, folds: int, seed: int) -> list[Callable[..., Any]]:
    """The first fold `SEEDS` times over, then each of the others."""
    each = [0] * SEEDS + list(range(1, folds))
    seeds = np.random.SeedSequence(seed).generate_state(len(each)).tolist()
    return [partial(network_on_fold, recipe, *pair) for pair in zip(seeds, each, strict=True)]


def _run(
    tasks: dict[str, list[Callable[..., Any]]],
    contest: Contest,
    n_jobs: int | None,
    on_done: OnDone | None,
) -> dict[str, list[Any]]:
    """Each task's result, in that task's place."""
    every = [task for own in tasks.values() for task in own]
    results: dict[int, Any] = {}

    def finish(number: int, result: Any) -> None:
        results[number] = result
        if on_done:
            on_done(len(results), len(every))

    jobs = jobs_for(n_jobs)  # Counted first, as the limit on BLAS would bring it down to one.
    with threadpool_limits(1, user_api="blas"):
        run_tasks(every, contest, jobs, finish)
    in_order = (results[number] for number in range(len(every)))
    return {name: list(islice(in_order, len(own))) for name, own in tasks.items()}


def _contender(
    name: str, outcomes: Sequence[Any], network: Sequence[Outcome], test_to_training: float
) -> Contender:
    if reasons := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        return Contender(name, skipped=reasons[0])
    scores = tuple(outcome.score for outcome in outcomes)
    if not np.isfinite(scores).all():
        return Contender(name, skipped="its predictions were not finite")
    mean, training_mean, *times = np.mean(outcomes, axis=0).tolist()
    gaps = np.subtract(scores, [outcome.score for outcome in network])
    p_value = math.nan if name == NETWORK else corrected_p_value(gaps, test_to_training)
    sd = statistics.stdev(scores)
    return Contender(name, scores, mean, sd, training_mean, times[0], times[1], p_value)
