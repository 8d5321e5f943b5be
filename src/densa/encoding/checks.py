"""Warn of suspect columns: leaks, codes for missing, and a target that wants another loss."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
import polars as pl

from densa.encoding.cells import as_array, factorize, unnamed
from densa.encoding.columns import Column
from densa.encoding.frames import rows_of
from densa.findings import Remedy, warn
from densa.wording import amount, listed, quoted

_FEWEST_ROWS, _ROWS = 30, 4000
_COLUMNS_IN_A_SUM = 200
_CODE = re.compile(r"-1|-9+|-[1-9]00+|-?9{2,}[89]?|-?999+\.9+|-(?:7{2,}|8{2,})")
# What databases and programs write for "never" and "not yet", with their days since 1970.
_DATE_CODES = {
    code: np.datetime64(code).astype(int)
    for code in (
        *("0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01"),
        *("2099-12-31", "2262-04-11", "2999-12-31", "4712-12-31", "9999-01-01", "9999-12-31"),
    )
}
_DECADE, _COLUMNS_AT_A_TIME = 3652, 256


def warn_of_leaks(
    frame: pl.DataFrame, features: Sequence[Column], target: str, y: np.ndarray, classify: bool
) -> None:
    """Of columns that give the target away, as those filled in after the fact do.

    `y` holds amounts or class numbers.
    """
    if frame.height < _FEWEST_ROWS or not features:
        return
    # Shuffled, so that rows with equal values are not neighbours for some other reason.
    rows = np.random.default_rng(0).permutation(frame.height)
    is_taken = np.arange(len(rows)) < _ROWS
    if classify:  # A rare class must be among them.
        is_taken[np.flatnonzero(y[rows] != np.bincount(y).argmax())[:_FEWEST_ROWS]] = True
    sample, truth = rows_of(frame, rows[is_taken]), y[rows[is_taken]]
    # Ranks, so that a few extreme values can neither hide a leak nor fake one.
    ends = [np.sort(truth).searchsorted(truth, side) for side in ("left", "right")]
    order = truth if classify else np.mean(ends, axis=0)
    possible = _possible_leaks(sample, features, order, classify)
    names = [c.name for c in possible if _is_leak(unnamed(sample[c.name]), c, order, classify)]
    how = "alone gives" if len(names) == 1 else "each give"
    if not names and not classify:
        names = _terms_of_sum(sample, [c.name for c in features if c.holds == "numbers"], truth)
        how = "gives" if len(names) == 1 else "together give"
    if names:
        warn(
            "leak",
            f'{listed(names)} {how} away the target "{target}", so the scores may flatter. '
            "Leave out any column that will not be known when you predict.",
            *names,
            remedy=Remedy("drop", names[0], "train without it"),
        )


def _possible_leaks(
    sample: pl.DataFrame, features: Sequence[Column], truth: np.ndarray, classify: bool
) -> list[Column]:
    """Without the floats whose neighbours plainly disagree, which are found many at a time."""
    types, cleared = sample.schema, set[str]()
    floats = [c.name for c in features if c.holds == "numbers" and types[c.name] == pl.Float64]
    shares = np.bincount(truth) / len(truth) if classify else np.zeros(0)
    by_chance = 1 - shares @ shares if classify else 2 * np.var(truth)
    for start in range(0, len(floats), _COLUMNS_AT_A_TIME):
        names = floats[start : start + _COLUMNS_AT_A_TIME]
        values = np.array([sample.get_column(name).to_numpy() for name in names])
        steps = np.diff(truth[values.argsort()])
        gaps = (steps != 0).mean(1) - len(shares) / len(truth) if classify else (steps**2).mean(1)
        cleared.update(compress(names, gaps > by_chance / 2))
    return [column for column in features if column.name not in cleared]


def _is_leak(cells: pl.Series, column: Column, truth: np.ndarray, classify: bool) -> bool:
    """Whether rows that are neighbours in this column almost always agree on the target."""
    is_category = column.holds in ("levels", "words")
    values = factorize(cells)[1] if is_category else as_array(cells)
    order = np.argsort(values, kind="stable")
    before, after = truth[order[:-1]], truth[order[1:]]
    same_level = np.diff(values[order]) == 0
    if np.array_equal(same_level, before == after) and 0 < np.mean(before != after) < 0.5:
        return True  # It is the target under other names, however rare a class.
    if is_category:
        if same_level.mean() < 0.5:
            return False
        before, after = before[same_level], after[same_level]
    if not classify:
        return bool(np.mean((after - before) ** 2) < 0.002 * np.var(truth))
    shares = np.bincount(truth) / len(truth)
    by_chance = len(before) * (1 - shares @ shares)
    unavoidable = 0 if is_category else len(shares) - 1
    disagreeing = np.count_nonzero(before != after) - unavoidable
    return bool(by_chance >= max(10, 3 * unavoidable) and disagreeing <= 0.02 * by_chance)


def _terms_of_sum(sample: pl.DataFrame, names: list[str], truth: np.ndarray) -> list[str]:
    """The few columns of which the target is an exact weighted sum, if there are such."""
    names = names[: min(_COLUMNS_IN_A_SUM, len(truth) // 3)]
    if not names:
        return []
    table = np.column_stack([sample.get_column(name).cast(pl.Float64) for name in names] + [truth])
    whole = np.isnan(table).mean(axis=0) < 0.1
    table = table[:, whole]
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < 2 * table.shape[1] + 10:
        return []
    with np.errstate(all="ignore"):
        table = np.nan_to_num((table - table.mean(axis=0)) / table.std(axis=0), posinf=0, neginf=0)
    weights = np.linalg.lstsq(table[:, :-1], table[:, -1], rcond=1e-8)[0]
    if np.mean((table[:, :-1] @ weights - table[:, -1]) ** 2) > 1e-6:
        return []
    terms = np.array(names)[whole[:-1]][np.abs(weights) > 1e-3].tolist()
    return terms if len(terms) <= 8 else []


def warn_of_target(y: np.ndarray, name: str, loss: str | None, place: Callable[[int], str]) -> None:
    """Of amounts that the squared error suits badly. `place` says where a row is."""
    if len(y) < _FEWEST_ROWS or loss == "absolute" or y.min() == y.max():
        return
    values = y / (unit := np.abs(y).max())  # Cubes of extreme values would overflow.
    mean, median = values.mean(), np.median(values)
    distances, few = np.abs(values - median), min(3, max(1, len(y) // 100))
    if 0 < 10 * np.partition(distances, -1 - few)[-1 - few] < distances.max():
        row = int(distances.argmax())
        warn(
            "extreme_target",
            f"{name} is {amount(y[row], 6)} at {place(row)}, far from its other values, and that "
            "row will sway the whole fit. Correct it if it is wrong.",
            remedy=Remedy("loss", "absolute", "give it less sway"),
            private=True,
        )
    elif loss is None and not warn_of_count(y, name):
        is_skewed = abs(_skewness(values)) > 2.5 and abs(mean - median) > 0.15 * values.std()
        if is_skewed and values.min() < median < values.max():
            warn(
                "skewed_target",
                f"{name} is heavily skewed: its mean is {amount(mean * unit)} and its median "
                f"{amount(median * unit)}.",
                remedy=Remedy("loss", "absolute", "predict a typical value"),
            )


def warn_of_rare_classes(classes: np.ndarray, labels: Sequence[object], name: str) -> None:
    """`classes` are each row's place in `labels`."""
    if single := list(compress(labels, np.bincount(classes.astype(int)) == 1)):
        warn(
            "rare_class", f"{name} has only one row of {quoted(single)}, too few to learn or test."
        )


def warn_of_count(y: np.ndarray, name: str) -> bool:
    """Whole numbers from 0 or 1 up, of which the small are the commonest. Returns whether it is."""
    is_whole = len(y) >= _FEWEST_ROWS and y.min() in (0, 1) and np.all(y == np.round(y))
    if is_count := bool(is_whole and len(np.unique(y)) > 3 and _skewness(y / y.max()) > 0.5):
        remedy = Remedy("loss", "poisson", "predict it as one")
        warn("count_target", f"{name} looks like a count.", remedy=remedy)
    return is_count


def _skewness(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))


def warn_of_missing_codes(frame: pl.DataFrame, columns: Sequence[Column]) -> None:
    """Of numbers like -999, and dates like 9999-12-31, that probably stand for a missing value."""
    suspects = defaultdict(list)
    for column in columns:
        if column.holds == "numbers" and column.left_out is None:
            cells = frame.get_column(column.name)
            for extreme in {cells.min(), cells.max()}:
                code = str(extreme).removesuffix(".0")
                if _CODE.fullmatch(code) and _is_outlier(unnamed(cells).drop_nulls(), float(code)):
                    suspects[code].append(column.name)
        elif column.holds == "dates" and column.left_out is None and not column.is_clock:
            days = np.floor(as_array(unnamed(frame[column.name]).drop_nulls()))
            ends = np.array([days.min(), days.max()])
            for code, day in _DATE_CODES.items():
                others = days[days != day] if day in ends else ends[:0]
                if len(others) and np.abs(others - day).min() > max(np.ptp(others), _DECADE):
                    suspects[code].append(column.name)
    for code, names in suspects.items():
        warn(
            "missing_code",
            f"{code} stands apart from the other values in {listed(names)}, and may mean missing.",
            *names,
            remedy=Remedy("missing", code, "read it so"),
        )


def _is_outlier(cells: pl.Series, code: float) -> bool:
    values = cells.to_numpy()
    count = np.count_nonzero(values == code)
    sample = values[:: max(1, len(values) // 20_000)]
    others = sample[sample != code]
    if count < 2 or len(np.unique(others)) < 3:
        return False
    low, high = others.min(), others.max()
    if code == -1:  # an ordinary value, unless the rest are counts or sizes well above it
        return bool(low >= 0 and high > 10 and count > len(values) / 100)
    gap = low - code if code < low else code - high
    return bool(gap > (high - low) / 2 or code < 0 <= low)
