"""Score fitted models on their datasets' test rows, by what the table's structure says of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from densa.analysis.evaluation import Evaluation, NewRowsTest, PartToScore, Repeats, evaluate_parts
from densa.analysis.guesses import Labelled
from densa.encoding.table import Table
from densa.findings import muted, warn
from densa.io.scratch import batched
from densa.model.metrics import Metric
from densa.model.model import Model
from densa.training.dataset import Dataset, Examples, as_weights
from densa.training.fit import Fit
from densa.training.new_rows import Kind
from densa.training.out_of_core import BLOCK_BYTES, needed_columns
from densa.training.repeats import repeated_rows, row_keys
from densa.training.widening import FittedPart, widened

# New rows score clearly worse if their mean squared error is higher by this share, and by so many
# standard errors. `is_clearly_larger`, which is made for alarms, would miss more of such rows.
_WORSE, _CLEAR = 0.2, 1.65
# With fewer series than this, scores are uncertain only over stretches of time.
_FEWEST_SERIES = 10


def score_test(
    parts: Sequence[FittedPart],
    last: Fit,
    metric: Metric,
    set_aside: Iterable[pl.DataFrame],
    table: Table | None,
) -> Evaluation:
    """With no test rows, the `last` fit's validation rows. A large `table` has more `set_aside`."""
    model, dataset = parts[0]
    if dataset.test is None:
        rows = labelled(dataset, dataset.training)
        held_out = rows.take(last.validation_indices)._replace(estimates=last.out_of_fold)
        # A guess by key would have seen these very rows.
        part = PartToScore(model, [held_out._replace(keys=None)], rows._replace(keys=None))
        return evaluate_parts([part], metric)
    scored = [_to_score(model, dataset, set_aside)]
    if len(parts) > 1:
        scored = _pooled(parts, "later" if dataset.new_rows.are_later else None)
    # With groups, the table's latest rows would show a guess the very groups that are held out.
    if table and dataset.tests_later and dataset.structure.step and not dataset.roles.group:
        scored = _with_latest_rows(scored, dataset, table)
    evaluation = evaluate_parts(scored, metric)
    if len(parts) > 1:
        return evaluation
    return replace(evaluation, repeats=_repeats(model, dataset, metric))


def worse_rows(
    usual: Evaluation, probed: Mapping[Kind, Sequence[FittedPart]], metric: Metric
) -> Iterator[NewRowsTest]:
    """Later rows are also told of if the model carries a trend for them, as a trend may end."""
    for kind, parts in probed.items():
        with muted():
            new = evaluate_parts(_pooled(parts, kind), metric)
        model, dataset = parts[-1]
        (before, after), errors = zip(*map(_mean_squared_error, (usual, new)), strict=True)
        is_worse = after - before > max(_WORSE * before, _CLEAR * np.hypot(*errors))
        if kind == "unseen" and is_worse:
            yield NewRowsTest(kind, dataset.structure.entity, new)
        elif kind == "later" and (is_worse or getattr(model.head, "trend", None)):
            yield NewRowsTest(kind, (str(dataset.structure.time),), new)


def labelled(dataset: Dataset, rows: Examples, is_later: bool = False) -> Labelled:
    """With the times, if the rows to score are later, and any series or entities."""
    structure, times, seasons = dataset.structure, None, tuple[int, ...]()
    keys, groups = structure.keys(rows.frame), rows.groups
    if keys is not None and (structure.entity or structure.count >= _FEWEST_SERIES):
        groups = keys if groups is None or structure.entity else groups
    if is_later:
        times = structure.times(rows.frame)
        if np.isnan(times).any():
            times = np.nan_to_num(times, nan=np.nanmin(structure.times(dataset.training.frame)))
        if structure.step:
            times, seasons = structure.step.indices(times), structure.step.seasons
    names = structure.series or structure.entity
    return Labelled(*rows[:3], groups, times, keys, key_names=names, seasons=seasons)


def _pooled(parts: Sequence[FittedPart], kind: Kind | None) -> list[PartToScore]:
    """Each part's ranges are widened by the others' errors, as the final model's are by all."""
    scored = []
    for model, dataset in parts:
        others = [own for own in parts if own[1] is not dataset]
        scored.append(_to_score(widened(model, dataset, {kind: others} if kind else {}), dataset))
    return scored


def _with_latest_rows(
    parts: list[PartToScore], dataset: Dataset, table: Table
) -> list[PartToScore]:
    """A sample lacks most series' last values, so each past gains the table's last season."""
    pasts, most = [part.past for part in parts if part.past], table.frame.height
    latest = [own.frame.clear() for own in pasts]
    with muted():  # The table was read before.
        for frame in table.other_blocks():
            times = labelled(dataset, _examples(dataset, frame), is_later=True).times
            for n, past in enumerate(pasts):
                assert times is not None and past.times is not None
                age = past.times.max() - times
                some = frame.filter((age >= 0) & (age < max(past.seasons, default=1)))
                latest[n] = pl.concat([latest[n], some], how="diagonal_relaxed")
                if latest[n].height > 2 * most:
                    latest[n] = latest[n][np.argsort(dataset.structure.times(latest[n]))[-most:]]
    for n, (past, frame) in enumerate(zip(pasts, latest, strict=True)):
        rows = _examples(dataset, pl.concat([past.frame, frame], how="diagonal_relaxed"))
        # They weigh next to nothing, so that means are still those of an even sample.
        weights = np.where(np.arange(len(rows.y)) < len(past.y), 1, 1e-9)
        rows = rows._replace(weights=weights if rows.weights is None else weights * rows.weights)
        parts[n] = parts[n]._replace(past=labelled(dataset, rows, is_later=True))
    return parts


def _to_score(
    model: Model, dataset: Dataset, set_aside: Iterable[pl.DataFrame] = ()
) -> PartToScore:
    is_later = dataset.tests_later
    blocks = (labelled(dataset, own, is_later) for own in _test_blocks(dataset, set_aside))
    past = labelled(dataset, dataset.training, is_later)
    assert dataset.test is not None
    if dataset.structure.keys(dataset.test.frame[:0]) is None:  # A test file may lack an id.
        past = past._replace(keys=None)
    return PartToScore(model, blocks, past)


def _test_blocks(dataset: Dataset, set_aside: Iterable[pl.DataFrame]) -> Iterator[Examples]:
    assert dataset.test is not None
    if dataset.test_table is not None:
        yield from (_examples(dataset, frame) for frame in dataset.test_table.blocks())
    elif dataset.table is not None and dataset.test_size:
        yield _examples(dataset, dataset.test.frame[needed_columns(dataset)])
        yield from (_examples(dataset, frame) for frame in batched(set_aside, BLOCK_BYTES))
    else:
        yield dataset.test if dataset.test_size else _examples(dataset, dataset.test.frame)


def _examples(dataset: Dataset, frame: pl.DataFrame) -> Examples:
    """Of a file of test rows, or a large table's block."""
    group, _, weight, _ = (name if name in frame.columns else None for name in dataset.roles)
    names = [group] if group else []
    if dataset.structure.copies:
        names = [own.name for own in dataset.columns or () if own.is_needed]
    weights = None if weight is None else as_weights(frame[weight])
    groups = row_keys(frame, names) if names else None
    return Examples(frame, frame[dataset.target].to_numpy(), weights, groups)


def _mean_squared_error(evaluation: Evaluation) -> tuple[float, float]:
    """Of the amounts, or of the probability of each row's own class; and its standard error."""
    rows = evaluation.scored_rows
    actual, outputs, count = rows.actual, rows.outputs, len(rows.actual)
    gaps = 1 - outputs[np.arange(count), actual] if evaluation.classes else actual - outputs
    weights = np.ones(count) if rows.weights is None else rows.weights
    shares = weights / (weights.sum() or 1)
    mean = float(shares @ gaps**2)
    return mean, float(np.linalg.norm(shares * (gaps**2 - mean)))


def _repeats(model: Model, dataset: Dataset, metric: Metric) -> Repeats | None:
    """Of a large table only the sample's rows are compared, which gives a lower bound."""
    assert dataset.test is not None
    rows, test = dataset.training, dataset.test
    if (is_repeat := repeated_rows(rows.frame, test.frame, model.encoder.columns)) is None:
        return None
    if dataset.table or dataset.test_table:
        warn(
            "repeated_rows",
            f"at least {is_repeat.mean():.0%} of the test rows repeat training rows, which may "
            "flatter the scores.",
        )
        return None
    others = replace(dataset, test=test.take(np.flatnonzero(~is_repeat)))
    with muted():  # They were given for all the test rows.
        without = None if is_repeat.all() else evaluate_parts([_to_score(model, others)], metric)
    return Repeats(int(is_repeat.sum()), without)
