"""A model's scores for each value of a column, and the groups in which it is clearly worse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from densa.analysis.calibration import Calibration, bias_of
from densa.analysis.outcomes import Predictions
from densa.analysis.result import as_json
from densa.encoding.cells import as_array, as_text, unnamed
from densa.encoding.kinds import describe_frame
from densa.findings import note
from densa.model.metrics import Metric, measures_of
from densa.model.uncertainty import Interval, interval
from densa.wording import amount, listed, shown

MOST_GROUPS, _MOST_FRACTIONS, _BANDS = 200, 20, 10
OTHERS = "(all others)"
# Shared among the groups, for being worse and again for being biased.
_ERROR_RATE = 0.02


@dataclass(frozen=True)
class Subgroup:
    """`value` is None for blank cells. It `is_worse` if its loss is clearly above the others'."""

    value: Any
    rows: int
    scores: dict[str, float]
    intervals: dict[str, Interval]
    calibration: Calibration
    is_worse: bool

    @property
    def name(self) -> str:
        return "(blank)" if self.value is None else str(self.value)

    def to_dict(self) -> Any:
        intervals = {f"{name}_interval": ends for name, ends in self.intervals.items()}
        figures = self.scores | intervals | self.calibration.summary()
        return as_json({"value": self.value, "rows": self.rows, **figures, "worse": self.is_worse})


def subgroups_of(
    predictions: Predictions, cells: pl.Series, metric: Metric, label: Any, tests_bias: bool
) -> tuple[Subgroup, ...]:
    """The bias is that of the class `label`. A large table's scores are those of its sample."""
    model, rows = predictions.models[0], predictions.sample_of(predictions.outcomes())
    values, places = _groups(cells)
    counts, places = np.bincount(places), places[predictions.sample[1]]
    present = np.flatnonzero(np.bincount(places, rows.weights)).tolist()
    loss, error_rate = Metric(model.head.usual_loss), _ERROR_RATE / max(1, len(present))
    metrics = {own.name: own for own in [metric, *map(Metric, measures_of(model.head))]}
    k, groups = model.head.labels.index(label) if model.head.labels else 0, []
    for number in present:
        own, is_worse = rows.take(places == number), False
        estimates = {name: each.estimate(own) for name, each in metrics.items()}
        if len(present) > 1:
            others = loss.estimate(rows.take(places != number)).measured(error_rate)
            is_worse = estimates[loss.name].measured(error_rate).is_clearly_larger(others)
        scores = {name: each.value for name, each in estimates.items()}
        intervals = {name: interval(each) for name, each in estimates.items()}
        count, bias = int(counts[number]), bias_of(model, own, k, error_rate, tests_bias)
        groups.append(Subgroup(values[number], count, scores, intervals, bias, is_worse))
    _name_worst(groups, cells.name, loss)
    return tuple(groups)


def _name_worst(groups: list[Subgroup], column: str, loss: Metric) -> None:
    """Notes, as some groups are harder to predict than others even on the first day."""
    worse = sorted((own for own in groups if own.is_worse), key=lambda own: -own.scores[loss.name])
    biased = [own for own in groups if own.calibration.is_off]
    for code, found, what in [
        ("worse_group", worse, f"the {loss.title} is clearly worse than elsewhere"),
        ("biased_group", biased, "the predictions are clearly too high or too low"),
    ]:
        if found:
            where = f'"{shown(column)}" is {listed([own.name for own in found], 20)}'
            note(code, f"{what} where {where}.", column, private=True)


def _groups(cells: pl.Series) -> tuple[list[Any], np.ndarray]:
    """The groups' values in order, with None last, and each row's place among them."""
    cells = unnamed(cells)
    if cells.dtype == pl.String and cells.count():  # Columns that are no inputs are read as text.
        typed = describe_frame(pl.DataFrame({"by": cells}), quietly=True)[0].to_series()
        is_whole = typed.null_count() == cells.replace("", None).null_count()
        cells = typed if typed.dtype.is_temporal() or is_whole else cells
    if cells.dtype == pl.Duration:  # In seconds, as a file's durations are read.
        cells = cells.dt.total_microseconds() / 1e6
    if cells.dtype in (pl.Date, pl.Datetime):
        cells = cells.dt.strftime("%Y-%m")
    elif cells.dtype.is_float():
        cells = cells.fill_nan(None)
        if (cells == cells.round()).all() and cells.is_finite().all():
            cells = cells.cast(pl.Int64, strict=False)
    elif not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        cells = as_text(cells).replace("", None)
    distinct, others = cells.drop_nulls().unique().sort(), []
    most = MOST_GROUPS if cells.dtype.is_integer() else _MOST_FRACTIONS
    if cells.dtype.is_numeric() and len(distinct) > most:
        return _bands(as_array(cells))
    if len(distinct) > MOST_GROUPS:
        counts = cells.drop_nulls().alias("value").value_counts()
        commonest = counts.sort(["count", "value"], descending=[True, False]).head(MOST_GROUPS)
        distinct, others = commonest["value"].sort(), [OTHERS]
    count = len(distinct)
    places = cells.replace_strict(distinct, range(count), default=count, return_dtype=pl.Int64)
    values = [*distinct.to_list(), *others, None]
    return values, np.where(cells.is_null(), len(values) - 1, places.fill_null(0).to_numpy())


def _bands(numbers: np.ndarray) -> tuple[list[Any], np.ndarray]:
    is_blank = np.isnan(numbers)
    known = numbers[~is_blank]
    ends = np.unique(np.quantile(known, np.arange(1, _BANDS + 1) / _BANDS, method="lower"))
    starts = [known.min(), *(known[known > end].min() for end in ends[:-1])]
    names = [f"{amount(start)} to {amount(end)}" for start, end in zip(starts, ends, strict=True)]
    return [*names, None], np.where(is_blank, len(names), ends.searchsorted(numbers))
