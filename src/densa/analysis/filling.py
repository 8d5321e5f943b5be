"""Fill the blanks of a table's target in a copy of its file.

`find_blanks` reads the file and says what the copy cannot keep. `train_and_fill` does the rest.
"""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.analysis.evaluation import Evaluation
from densa.analysis.forecasting import Forecast, tell_of_forecast
from densa.analysis.prediction import with_decimal_commas
from densa.analysis.result import Result, as_json
from densa.analysis.shapley import PREDICTED, Explainer
from densa.analysis.training import Training, train_and_test
from densa.encoding.cells import as_array, as_text, is_text, present_text, strip, unnamed
from densa.encoding.columns import Column, check_usable, find_columns, unique_names
from densa.encoding.reader import ReadOptions, TableReader
from densa.encoding.spelling import Spelling, rounded
from densa.encoding.table import Table, open_raw
from densa.errors import DensaError
from densa.findings import note, warn
from densa.io.copies import FileCopy, file_copy
from densa.io.edits import Edits
from densa.io.files import write_atomically
from densa.model.intervals import BOUNDS, USUAL_LEVEL
from densa.model.metrics import RegressionScores
from densa.model.model import Predictor
from densa.model.recipe import Recipe
from densa.training.calendars import Calendar
from densa.training.dataset import Dataset
from densa.training.ensemble import OnProgress
from densa.training.fit import FitOptions
from densa.training.repeats import row_keys
from densa.training.series.backtest import forecast_panel
from densa.training.series.keys import calendar_of
from densa.training.series.panel import Layout, Panel, panel_of
from densa.wording import amount, counted, listed, setting, shown, signed

_REASONS = 3
_ADDED = re.compile(r"(.*)_(?:filled|expected|low|high|probability|reason_\d)(?:_\d+)?")
# A column is unknown for the rows to fill if they all lack it, which chance would do this rarely.
_BY_CHANCE = 0.01
_FEWEST_ZEROS = 3
_DOUBTFUL = ["-", "--", "---", "\u2013", "\u2014", "\u2212", "none", "None", "NONE"]


@dataclass(frozen=True, eq=False)
class Blanks:
    """A file's rows: those to learn from as a `table`, and the numbers of the `rows` to fill."""

    table: Table
    frame: pl.DataFrame  # every row
    rows: np.ndarray
    known_rows: np.ndarray
    lines: np.ndarray  # of every row in the file
    names: list[str]  # of the file's columns
    spelling: Spelling
    copy: FileCopy
    out: str | Path


@dataclass(frozen=True)
class Filling(Result):
    """`cells` has the line of each filled cell in the file, its value, and the new columns."""

    target: str
    cells: pl.DataFrame
    rows_learned: int
    training: Training | None  # None if every cell was forecast
    forecast: Forecast | None
    expected: dict[str, Any]  # the test's scores, for the rows that `training`'s model filled

    def figures(self) -> dict[str, Any]:
        tests: dict[str, Any] = {"test": None}
        if self.training:
            tests[self.training.scored_on] = self.training.evaluation.figures() | self.expected
        if self.forecast and self.forecast.backtest:
            backtest = tests["backtest"] = self.forecast.backtest.figures()
            tests["test"] = backtest | backtest["expected"]
        return {
            "target": self.target,
            "filled": self.cells.height,
            "rows": self.rows_learned,
            "columns": self.cells.columns[2:],
            "is_forecast": self.forecast is not None,
            **tests,
        }


def find_blanks(
    source: str | Path, options: ReadOptions, out: str | Path, target: str | None
) -> Blanks:
    """Read all of a file. Nothing is written."""
    raw = open_raw(source, options, None)
    reader = TableReader(raw, options, target, labelled=True)
    frame, columns = reader.read()[0], list(reader.columns)
    blocks = list(raw.blocks({}))
    cells = pl.concat([block.cells for block in blocks])
    lines = np.concatenate([block.lines for block in blocks])
    column = next(column for column in columns if column.is_target)
    name, written = column.name, dict(zip(reader.names, cells, strict=False))
    is_known = unnamed(frame[name]).is_not_null().to_numpy(writable=True)
    rows = np.flatnonzero(~is_known)
    if not is_known.any():
        raise DensaError(
            f'"{name}" has no values in {raw.name}, so there is nothing to learn from.'
        )
    if not len(rows):
        raise DensaError(
            f'"{name}" has no blank cells in {raw.name}. If a code such as 0 stands for one, '
            f"name it with {setting('missing')}."
        )
    copy = file_copy(raw, cells, lines, reader.names.index(name), out)
    is_heading = _are_headings(frame, written, columns, is_known)
    rows = _fillable(rows, is_heading[rows], written[name], column, copy, raw.name)
    if (mark := f"{shown(name)}_filled") in written:
        is_known &= present_text(written[mark], ["false", "FALSE"]).is_null().to_numpy()
        note("rows_left_out", f'did not learn from the rows that "{mark}" marks as filled before')
    columns = _usable_columns(columns, frame[rows], frame.filter(is_known), options)
    check_usable(columns, raw.name)
    marks = reader.state.decimals_seen or {"," if raw.separator == ";" else "."}
    spelling = Spelling.of(written[name].filter(is_known), column, options.decimal or min(marks))
    table = Table(raw.name, frame.filter(is_known), tuple(columns))
    known_rows = np.flatnonzero(is_known)
    return Blanks(table, frame, rows, known_rows, lines, reader.names, spelling, copy, out)


class Future(NamedTuple):
    """Blanks that follow their series' last value: their rows, and their places in the `panel`."""

    calendar: Calendar
    panel: Panel
    layout: Layout
    rows: np.ndarray
    series: np.ndarray
    places: np.ndarray


def future_of_series(blanks: Blanks, dataset: Dataset) -> Future | None:
    """None unless some blanks are that, and nothing was asked for that a forecast cannot do."""
    structure, columns = dataset.structure, dataset.columns or ()
    is_plain = not (any(dataset.roles._replace(time=None)) or any(c.direction for c in columns))
    has_own_test = dataset.test is not None and not dataset.test_size
    is_ahead = structure.has_long_series and dataset.new_rows.are_later
    if not (is_ahead and is_plain) or dataset.head.labels or has_own_test:
        return None
    dated = np.flatnonzero(np.isfinite(structure.times(blanks.frame)))
    frame, y = blanks.frame[dated], as_array(blanks.frame[dataset.target])[dated]
    y = np.where(np.isin(dated, blanks.known_rows), y, np.nan)
    try:
        calendar = calendar_of(frame, columns, str(structure.time), structure.series)
        panel, layout = panel_of(frame, columns, y, calendar, 1)
    except DensaError:  # Such as a repeated date, which a model of single rows does not mind.
        return None
    last = panel.last_known[layout.series, -1]
    at = np.flatnonzero(np.isin(dated, blanks.rows) & (last >= 0) & (layout.places > last))
    found = Future(calendar, panel, layout, dated[at], layout.series[at], layout.places[at])
    return found if len(at) else None


def train_and_fill(
    blanks: Blanks,
    dataset: Dataset,
    recipe: Recipe,
    options: FitOptions,
    on_progress: OnProgress | None = None,
    future: Future | None = None,
) -> Filling:
    """Write the copy. The `future` is forecast. For any other blanks one model is tested, and
    another that learns from the test rows too fills them."""
    known = unnamed(blanks.table.frame[dataset.target])
    rows, parts, forecast, training = blanks.rows, [], None, None
    if future is not None:
        forecast, cells = _forecast(future, dataset, recipe, options, on_progress)
        error = forecast.backtest.scores["mae"] if forecast.backtest else 0
        parts.append(_rounded(cells, known, error, recipe).with_columns(row=future.rows))
        rows = np.setdiff1d(rows, future.rows)
    if len(rows):
        training = train_and_test(dataset, recipe, options, on_progress, refit=True)
        if training.interrupted:
            raise KeyboardInterrupt
        parts.append(_predicted(blanks, rows, known, training).with_columns(row=rows))
    cells = _write(blanks, known, pl.concat(parts, how="diagonal").sort("row").drop("row"))
    expected = _expected(training.evaluation, dataset, blanks.frame[rows]) if training else {}
    return Filling(dataset.target, cells, len(known), training, forecast, expected)


def _expected(test: Evaluation, dataset: Dataset, frame: pl.DataFrame) -> dict[str, Any]:
    """Where more of the `frame`'s rows than of the test's are later, or of unseen entities, the
    scores on such rows count for that share."""
    structure, known = dataset.structure, dataset.with_every_row().training.frame

    def share(kind: str, rows: pl.DataFrame, past: pl.DataFrame) -> float:
        if kind == "later":
            return float(np.mean(structure.times(rows) > np.nanmax(structure.times(past))))
        keys, seen = (row_keys(own, structure.entity) for own in (rows, past))
        return float(np.mean(~np.isin(keys, seen)))

    mixed: list[tuple[float, dict[str, Any]]] = []
    for new in test.new_rows if dataset.test_size else ():
        parts = dataset.test_parts()
        tested = np.mean([share(new.kind, x.test.frame, x.training.frame) for x in parts if x.test])
        if (more := share(new.kind, frame, known) - tested) > 0:
            mixed.append((more / (1 - tested), new.evaluation.figures()))
    usual, expected = test.figures(), {}
    for name, power in {"accuracy": 1}.items() if test.classes else {"mae": 1, "rmse": 2}.items():
        for key in (name, f"{name}_interval"):
            mean = np.array(usual.get(key), float) ** power
            for weight, theirs in mixed:
                mean = mean + weight * (np.array(theirs.get(key), float) ** power - mean)
            expected[key] = as_json((mean ** (1 / power)).tolist())
    return expected


def _forecast(
    future: Future,
    dataset: Dataset,
    recipe: Recipe,
    options: FitOptions,
    on_progress: OnProgress | None,
) -> tuple[Forecast, pl.DataFrame]:
    calendar, panel, layout, _, series, places = future
    panel = replace(panel, is_median=recipe.loss == "absolute")
    last = panel.last_known[:, -1]
    steps = places - last[series]
    ahead = np.minimum(last[:, None] + np.arange(1, steps.max() + 1), len(layout.times) - 1)
    # One series that ended long ago does not set how far ahead the backtest looks.
    horizon = int(np.median(pl.DataFrame([series, steps]).group_by(pl.nth(0)).max()[:, 1]))
    horizon = max(horizon, places.max() + 1 - panel.length)
    rows = forecast_panel(panel, ahead, horizon, recipe, options, dataset.seed, on_progress)
    columns = dataset.columns or ()
    forecast = Forecast(dataset.target, calendar, horizon, columns, panel, layout, ahead, rows)
    tell_of_forecast(forecast)
    cells = forecast.predictions[series * ahead.shape[1] + steps - 1, -3:]
    cells.columns = ["value", *BOUNDS]
    changes = zip(panel.values[series, last[series]], cells["value"], strict=True)
    reasons = [f"last value = {amount(old, 6)} ({signed(new - old)})" for old, new in changes]
    return forecast, cells.with_columns(reason_1=pl.Series(reasons))


def _predicted(
    blanks: Blanks, rows: np.ndarray, known: pl.Series, training: Training
) -> pl.DataFrame:
    """An amount's `value`, or the known row that is a class's `example`; then the new columns."""
    model, frame, scores = training.model, blanks.frame[rows], training.evaluation.scores
    predictor = Predictor(model)
    estimates = predictor.predict_estimates(frame)
    predictor.warn(blanks.lines[rows])
    if isinstance(scores, RegressionScores):
        bounds = model.bounds(frame, estimates, USUAL_LEVEL).T if model.intervals else ()
        cells = pl.DataFrame({"value": estimates} | dict(zip(BOUNDS, bounds, strict=False)))
        cells = _rounded(cells, known, scores.mae, model.recipe)
    else:
        classes = model.head.decide(estimates)
        chances = estimates[np.arange(len(estimates)), classes].round(3)
        firsts = known.arg_unique()
        row_of = dict(zip(known.gather(firsts).to_list(), firsts.to_list(), strict=True))
        examples = np.array([row_of[label] for label in model.head.labels])[classes]
        cells = pl.DataFrame({"example": examples, "probability": chances})
    return cells.hstack(Explainer(model, frame, PREDICTED).reason_columns(frame, _REASONS))


def _rounded(cells: pl.DataFrame, known: pl.Series, error: float, recipe: Recipe) -> pl.DataFrame:
    """Ranges are rounded outwards."""
    amounts, exact = as_array(known), cells["value"].to_numpy()

    def round_off(name: str, direction: Any = np.round) -> np.ndarray:
        own = np.maximum(cells[name].to_numpy(), 0 if amounts.min() >= 0 else -np.inf)
        return rounded(own, amounts, error, direction)

    new = {"value": (values := round_off("value"))}
    if recipe.loss == "poisson":  # Rare events would all be rounded to 0.
        new["expected"] = np.array([float(f"{count:.4g}") for count in exact])
    if "low" in cells.columns:
        new["low"] = np.minimum(round_off("low", np.floor), values)
        new["high"] = np.maximum(round_off("high", np.ceil), values)
    return pl.DataFrame(new).hstack(cells.drop(*new, strict=False).get_columns())


def _write(blanks: Blanks, known: pl.Series, cells: pl.DataFrame) -> pl.DataFrame:
    """Gives the `cells` of a `Filling`."""
    values, *added = cells.get_columns()
    amounts = in_examples = None
    if values.name == "example":
        examples = values.to_numpy()
        values = known.gather(examples)
    else:
        nonzero = np.flatnonzero(as_array(known))
        above = blanks.known_rows[nonzero].searchsorted(blanks.rows) - 1
        examples = nonzero[np.maximum(above, 0)]
        amounts, in_examples = values.to_numpy(), as_array(known)[examples]
    if blanks.spelling.decimal == ",":
        columns = (*blanks.table.columns, Column("last value", "number"))
        added = [with_decimal_commas(own, columns) if is_text(own) else own for own in added]
    added.insert(0, pl.Series("filled", np.ones(len(values), bool)))
    target, taken = shown(str(blanks.table.target)), len(blanks.names)
    names = unique_names([*blanks.names, *(f"{target}_{own.name}" for own in added)])[taken:]
    edits = Edits(
        blanks.names,
        blanks.rows,
        blanks.known_rows[examples],
        amounts,
        in_examples,
        blanks.spelling,
        blanks.spelling.decimal,
        pl.DataFrame(dict(zip(names, added, strict=True))),
        [name for name, own in zip(names, added, strict=True) if own.name in BOUNDS],
    )
    write_atomically(blanks.out, partial(blanks.copy.write, edits))
    return pl.DataFrame({"line": blanks.lines[blanks.rows], "value": values}).hstack(edits.added)


def _are_headings(
    frame: pl.DataFrame, written: dict[str, pl.Series], columns: list[Column], is_known: np.ndarray
) -> np.ndarray:
    """A mask of the rows that only head a section or hold a remark.

    They are far emptier than the known rows, and hold no number, date or known category, unless
    that is the category of the row below.
    """
    filled, telling = np.zeros((2, frame.height), int)
    for column in columns:
        if not (column.is_feature or column.holds == "names"):
            continue
        text = present_text(unnamed(written[column.name]), ())
        filled += text.is_not_null().to_numpy()
        values = unnamed(frame[column.name])
        is_usable = values.is_not_null()
        if is_text(values):
            is_usable &= text.is_in(text.filter(is_known).implode())
            # Sections are named by a column only if it is sorted by them.
            if (text.drop_nulls().rle_id().max() or 0) == text.drop_nulls().n_unique() - 1:
                is_usable &= text.ne_missing(text.shift(-1)) | text.eq_missing(text.shift(1))
        telling += is_usable.fill_null(False).to_numpy()
    fewest = np.quantile(filled[is_known], 0.02)
    is_sparse = (filled < fewest) & (filled <= np.median(filled[is_known]) / 2)
    return np.asarray(is_sparse & (telling == 0))


def _fillable(
    rows: np.ndarray,
    is_heading: np.ndarray,
    cells: pl.Series,
    column: Column,
    copy: FileCopy,
    source: str,
) -> np.ndarray:
    """Of the rows that read as missing, those with nothing of the user's to overwrite."""
    is_fixed = np.isin(rows, copy.fixed_rows)
    is_heading = is_heading & ~is_fixed
    is_open = ~(is_fixed | is_heading)
    typed = as_text(unnamed(cells.gather(rows[is_open]))).fill_null("")
    is_kept = ~_mean_missing(typed, cells, column)
    found = listed(list(dict.fromkeys(map(strip, typed.filter(is_kept)))))
    how, flag = "To fill such a cell,", setting("missing")
    causes = [
        (is_fixed, "cell", f"with a formula, or merged into another. {how} clear or unmerge it."),
        (is_kept, "cell", f"with words or signs ({found}). {how} name its text with {flag}."),
        (is_heading, "blank", "in rows with only a heading or a remark."),
    ]
    reasons = [f"{counted(int(own.sum()), noun)} {why}" for own, noun, why in causes if own.any()]
    if is_kept.all():
        raise DensaError(f'"{column.name}" in {source} has no cell to fill, only {reasons[0]}')
    for reason in reasons:
        message = f'in "{column.name}", the copy will keep {reason}'
        warn("cells_kept", message, column.name, private=True)
    return np.asarray(rows[is_open][~is_kept])


def _mean_missing(typed: pl.Series, cells: pl.Series, column: Column) -> np.ndarray:
    """Which of the `typed` cells, which all read as missing, plainly mean that in their column.

    A dash or "none" may stand for zero or "does not apply". It means missing only if the column
    has no other way to say so, and is not money.
    """
    text = np.array(list(map(strip, typed)), object)
    is_doubtful = np.isin(text, _DOUBTFUL)
    is_plain = present_text(typed, column.missing_codes).is_null().to_numpy() & ~is_doubtful
    # A missing code may be spelled in other ways, as -1 is by -1.0.
    is_code = pl.Series(text, dtype=pl.String).str.replace(",", ".").cast(float, strict=False)
    is_plain |= is_code.is_not_null().to_numpy() | np.isin(text, column.missing_codes)
    if column.holds != "numbers":
        is_plain |= ~is_doubtful
    # A spreadsheet's accounting formats pad the dash that they show for zero.
    is_money = is_text(cells) and as_text(unnamed(cells)).str.contains(r"\p{Sc}|^ +- +$").any()
    return is_plain if is_plain.any() or is_money else is_doubtful


def _usable_columns(
    columns: list[Column], blank: pl.DataFrame, known: pl.DataFrame, options: ReadOptions
) -> list[Column]:
    """A column that comes with the target would make a model that tests well and fills badly."""
    names = [column.name for column in columns]
    kept = find_columns(options.keep, names, "the table")

    def why_not(name: str) -> str | None:
        if (added := _ADDED.fullmatch(name)) and f"{added[1]}_filled" in names:
            return "it was added by an earlier fill"
        share_missing = known[name].null_count() / known.height
        is_unknown = blank[name].null_count() == blank.height
        if is_unknown and share_missing**blank.height < _BY_CHANCE:
            return "it is empty in every row to fill"
        # A formula makes 0 of a blank, and a sheet may have been saved as values.
        is_zero = blank[name].dtype.is_numeric() and not as_array(blank[name]).any()
        if is_zero and blank.height >= _FEWEST_ZEROS and as_array(known[name]).all():
            return "it is 0 in every row to fill, and in no other"
        return None

    return [
        replace(c, left_out=why_not(c.name)) if c.is_feature and c.name not in kept else c
        for c in columns
    ]
