"""Plots of a table's own columns, which need no model: distributions and correlations."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from matplotlib.dates import date2num

from densa.analysis.inspection import Inspection
from densa.encoding.cells import as_text, commonest, unnamed
from densa.encoding.columns import Column
from densa.report.document import Section, plot_label
from densa.report.plotting import COLOURS, HALF, PANEL, WIDE, Plot
from densa.wording import amount, shown

MOST_PANELS, MOST_GROUPS, MOST_LEVELS, BINS = 100, 6, 8, 24
# The correlation heatmap's columns and rows.
MOST_DRAWN, MOST_COLUMNS_IN_HALF_A_PAGE, MOST_ANNOTATED = 30, 12, 6
MOST_COMPARED, MOST_ROWS, FEWEST_ROWS = 2_000, 2_000, 10

# By name, which rows belong to each.
Groups = dict[str, np.ndarray]


def table_sections(inspection: Inspection) -> Iterator[Section]:
    frame, columns = inspection.sample, inspection.columns
    target = next((frame[column.name] for column in columns if column.is_target), None)
    everyone = {"": np.ones(frame.height, bool)}
    features = [_measured(frame, column) for column in columns if column.is_feature]
    groups, note = everyone, "Name a target to see each class apart."
    if target is not None and target.count():
        yield Section("The target", "", _distribution(target, everyone, HALF))
        groups, note = _classes(target)
    if len(features) > MOST_PANELS:
        note += f" These are the first {MOST_PANELS} of {len(features):,} columns."
    drawn = [cells for cells in features[:MOST_PANELS] if cells.count()]
    numbers = [cells for cells in (target, *features) if cells is not None and _is_number(cells)]
    rows = sample_rows(frame.height, MOST_ROWS)
    values = np.empty((len(rows), len(numbers)))
    for position, cells in enumerate(numbers):
        values[:, position] = _within_one(unnamed(cells)[rows].cast(pl.Float64).to_numpy())
    yield from correlation_sections([cells.name for cells in numbers], values, frame.height)
    if drawn:
        panels = [_distribution(cells, groups, PANEL) for cells in drawn]
        yield Section("Distributions", note, panels=panels, wide=True)


def sample_rows(rows: int, most: int) -> np.ndarray:
    """Every row number, or a fixed random choice of `most`."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def sampling_note(rows: int, most: int) -> str:
    return f" From {most:,} random rows of {rows:,}." if rows > most else ""


def _measured(frame: pl.DataFrame, column: Column) -> pl.Series:
    """Texts seldom repeat, so their lengths are drawn."""
    cells = frame[column.name]
    if column.holds != "words":
        return cells
    return as_text(cells).str.len_chars().alias(f"length of {column.name}")


def _is_number(cells: pl.Series) -> bool:
    return cells.dtype.is_numeric() and cells.count() > 0


def _within_one(values: np.ndarray) -> np.ndarray:
    """Scaled so that no square overflows, with the mean where a value is missing."""
    is_known = np.isfinite(values)
    values = values / (np.abs(values[is_known]).max(initial=0) or 1)
    return np.where(is_known, values, values[is_known].mean() if is_known.any() else 0)


def row_groups(cells: pl.Series, most: int) -> Groups:
    """The rows of the commonest values; or, of numbers and dates with more than `most`, thirds."""
    cells, present = unnamed(cells), unnamed(cells).drop_nulls().sort()
    if not _has_thirds(cells, most):
        text, levels = as_text(cells), sorted(commonest(cells, most))
        return {own: (text == own).fill_null(False).to_numpy() for own in levels}
    cuts = present[[len(present) // 3, 2 * len(present) // 3]].unique(maintain_order=True)
    ends = [_plain(cut) if cells.dtype.is_numeric() else str(cut)[:10] for cut in cuts]
    names = [f"up to {ends[0]}", *(f"{a} to {b}" for a, b in pairwise(ends)), f"over {ends[-1]}"]
    thirds = np.where(cells.is_null(), -1, cuts.search_sorted(cells).cast(int))
    return {name: thirds == third for third, name in enumerate(names) if third in thirds}


def _plain(number: float) -> str:
    """Four digits go without a comma, since they may be a year."""
    return amount(number).replace(",", "") if abs(number) < 1e4 else amount(number)


def _has_thirds(cells: pl.Series, most: int) -> bool:
    is_ordered = cells.dtype.is_numeric() or cells.dtype.is_temporal()
    return is_ordered and cells.drop_nulls().n_unique() > most


def _classes(target: pl.Series) -> tuple[Groups, str]:
    """With a note that says which they are."""
    groups, count = row_groups(target, MOST_GROUPS), target.drop_nulls().n_unique()
    which = "each class of"
    if _has_thirds(target, MOST_GROUPS):
        which = "low, middle and high"
    elif count > MOST_GROUPS:
        which = f"the {MOST_GROUPS} commonest of {count:,} classes of"
    if max(map(len, groups)) < 6:  # "No" or "1" would say little by itself.
        groups = {f"{target.name}: {own}": rows for own, rows in groups.items()}
    apart = "Where the colours part, the column tells them apart."
    return groups, f'For {which} "{shown(target.name)}". {apart}'


def _distribution(cells: pl.Series, groups: Groups, width: float) -> str:
    """As shares of each group's rows, so that a rare class can be seen."""
    plot, title = Plot(size=(width, 2.3)), plot_label(cells.name, 32, lines=3)
    plot.set_title(title)
    is_spread = _has_thirds(cells, 2) and cells.dtype not in (pl.Time, pl.Duration)
    handles = (_histograms if is_spread else _bars)(plot, unnamed(cells), list(groups.values()))
    lines = title.count("\n")
    if len(groups) > 1:
        plot.add_legend(handles, labels := [plot_label(name, 30) for name in groups])
        lines += sum(text.count("\n") + (len(text) > 14) for text in labels)
    plot.figure.set_figheight(max(2.3, plot.figure.get_figheight()) + 0.16 * lines)
    return plot.svg()


def _percent(share: float, _: float) -> str:
    return f"{100 * share:.3g}%"


def _histograms(plot: Plot, cells: pl.Series, groups: list[np.ndarray]) -> list[object]:
    if is_date := cells.dtype.is_temporal():
        values = date2num(cells.cast(pl.Datetime("us")).to_numpy())
    else:
        values = cells.cast(pl.Float64).to_numpy()
    present = values[np.isfinite(values)]
    low, high = np.quantile(present, [0.005, 0.995], method="nearest")
    # A few far values would squeeze all the others into one bar.
    if not 0 < high - low < np.ptp(present) / 2:
        low, high = present.min(), present.max()
    else:
        plot.set_xlabel("the end bars include rarer, farther values")
    if high - low <= 1.5 * BINS and np.all(present == present.round()) and abs(high) < 1e9:
        edges = np.arange(low - 0.5, high + 1)
    else:
        edges = np.linspace(low, high, BINS + 1)
    handles: list[object] = []
    for rows, colour in zip(groups, COLOURS, strict=False):
        shares = np.histogram(values[rows].clip(low, high), edges)[0] / rows.sum()
        plot.stairs(shares, edges, fill=True, color=colour, alpha=0.36 / len(groups))
        handles.append(plot.stairs(shares, edges, color=colour, linewidth=1.4))
    plot.locator_params("y", nbins=5)
    plot.yaxis.set_major_formatter(_percent)
    if is_date and 0 < low < high < date2num(np.datetime64("5000")):
        plot.date_ticks(2, 5)
    else:
        plot.tick_params(labelbottom=not is_date)
    return handles


def _bars(plot: Plot, cells: pl.Series, groups: list[np.ndarray]) -> list[object]:
    levels, text = list(commonest(cells, MOST_LEVELS)), as_text(cells)
    matches = np.array([(text == level).fill_null(False).to_numpy() for level in levels])
    tops, height = np.arange(len(levels)) - 0.4, 0.8 / len(groups)
    handles: list[object] = [
        plot.barh(tops + n * height, matches[:, rows].mean(axis=1), height, align="edge")
        for n, rows in enumerate(groups)
    ]
    plot.label_rows(levels, 18, margin=1.3)
    plot.locator_params("x", nbins=3, steps=None)
    plot.xaxis.set_major_formatter(_percent)
    if (count := cells.drop_nulls().n_unique()) > len(levels):
        plot.set_xlabel(f"top {len(levels)} of {count:,} values")
    return handles


def correlation_sections(names: Sequence[str], values: np.ndarray, rows: int) -> Iterator[Section]:
    """A heatmap, if at least two columns vary. `values` are of up to `MOST_ROWS` of the `rows`."""
    if rows < FEWEST_ROWS:
        return
    varying = np.flatnonzero(np.ptp(values, axis=0) > 0)
    if len(varying) < 2:
        return
    compared = varying[:MOST_COMPARED]
    matrix = np.corrcoef(values[:, compared], rowvar=False)

    def heatmap(most: int) -> str:
        order = _most_related(matrix, most)
        return _heatmap(matrix[np.ix_(order, order)], [names[k] for k in compared[order]])

    note = "Blue columns rise together, and red ones move apart (Pearson's r)."
    if len(varying) > MOST_DRAWN:
        among = f"the first {len(compared):,}" if len(compared) < len(varying) else len(varying)
        note += f" Of {among} number columns, these are the most like another."
    note += sampling_note(rows, MOST_ROWS)
    wide = heatmap(MOST_DRAWN) if len(compared) > MOST_COLUMNS_IN_HALF_A_PAGE else None
    yield Section("Feature correlation", note, heatmap(MOST_COLUMNS_IN_HALF_A_PAGE), wide_svg=wide)


def _most_related(matrix: np.ndarray, most: int) -> np.ndarray:
    similarity = np.abs(matrix) - np.eye(len(matrix))
    top = np.argsort(-similarity.max(axis=1), kind="stable")[:most]
    # Each is followed by the one most like the last few, so that like columns are neighbours.
    order, others = [top[0]], list(top[1:])
    while others:
        order.append(others.pop(similarity[np.ix_(order[-3:], others)].max(axis=0).argmax()))
    return np.array(order)


def _heatmap(matrix: np.ndarray, names: list[str]) -> str:
    few, has_figures = len(names) <= MOST_COLUMNS_IN_HALF_A_PAGE, len(names) <= MOST_ANNOTATED
    plot = Plot(size=(HALF, 2.9 + 0.1 * len(names)) if few else (WIDE, 2.4 + 0.17 * len(names)))
    labels = [plot_label(name, 20 if few else 28, lines=1 + has_figures) for name in names]
    plot.heatmap(matrix, labels, labels, cmap="RdBu", vmin=-1, vmax=1)
    plot.add_colour_bar(ticks=[-1, 0, 1])
    if has_figures:
        for (row, column), r in np.ndenumerate(matrix):
            plot.write_in_cell(row, column, f"{r:z.2f}", abs(r) > 0.6)
    return plot.svg()
