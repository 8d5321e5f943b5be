"""Fill the blanks of a table's target in a copy of its file.

`find_blanks` reads the file and says what the copy cannot keep. `train_and_fill` then does the
rest, or `fill_blanks` does with a model that is trained already.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from densa.analysis.evaluation import Evaluation
from densa.analysis.prediction import in_pieces, with_decimal_commas
from densa.analysis.result import Result
from densa.analysis.shapley import Explainer
from densa.analysis.training import train_and_test
from densa.encoding.cells import as_array, as_text, is_text, present_text, strip, unnamed
from densa.encoding.columns import Column, check_usable, find_columns, unique_names
from densa.encoding.reader import ReadOptions, TableReader
from densa.encoding.spelling import Spelling, rounded
from densa.encoding.table import Table, open_raw
from densa.errors import DensaError
from densa.findings import note, warn
from densa.io.copies import file_copy
from densa.io.edits import Edits, FileCopy
from densa.io.files import write_atomically
from densa.io.reading import reading_errors
from densa.model.intervals import USUAL_LEVEL
from densa.model.metrics import RegressionScores
from densa.model.model import Model, Predictor
from densa.model.recipe import Recipe
from densa.model.regression import Count
from densa.training.dataset import Dataset
from densa.training.ensemble import OnProgress
from densa.training.fit import FitOptions
from densa.wording import counted, listed, setting, shown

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
    evaluation: Evaluation
    scored_on: str
    calibration_rows: int  # on which the ranges rest; 0 if there are none

    def figures(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "filled": self.cells.height,
            "rows": self.rows_learned,
            "columns": self.cells.columns[2:],
            "test": None,
            self.scored_on: self.evaluation.figures(),
        }


def find_blanks(
    source: str | Path,
    options: ReadOptions,
    out: str | Path,
    *,
    target: str | None = None,
    like: Sequence[Column] | None = None,
) -> Blanks:
    """Read all of a file, by a model's `labelled_columns` if there is one. Nothing is written."""
    raw = open_raw(source, options, like)
    with reading_errors(raw.name):
        reader = TableReader(raw, options)
        frame, columns = reader.read(target, like, labelled=True)
        blocks = list(raw.blocks(()))
    cells = pl.concat([block.cells for block in blocks])
    lines = np.concatenate([block.lines for block in blocks])
    column = next(column for column in columns if column.is_target)
    position = reader.target_position(column.name, like, labelled=True)
    assert position is not None
    given, name = cells.to_series(position), column.name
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
    copy = file_copy(raw, cells, lines, position, out)
    is_heading = _are_headings(frame, cells, reader.names, columns, is_known)
    rows = _fillable(rows, is_heading[rows], given, column, copy, raw.name)
    if (mark := _mark_name(name)) in reader.names:
        is_guess = present_text(cells.to_series(reader.names.index(mark)), ["false", "FALSE"])
        is_known &= is_guess.is_null().to_numpy()
        note("rows_left_out", f'did not learn from the rows that "{mark}" marks as filled before')
    if like is None:
        columns = _usable_columns(columns, frame[rows], frame.filter(is_known), options)
        check_usable(columns, raw.name)
    marks = reader.state.decimals_seen or {"," if raw.separator == ";" else "."}
    spelling = Spelling.of(given.filter(is_known), column, options.decimal or min(marks))
    table = Table(raw.name, frame.filter(is_known), tuple(columns))
    known_rows = np.flatnonzero(is_known)
    return Blanks(table, frame, rows, known_rows, lines, reader.names, spelling, copy, out)


def train_and_fill(
    blanks: Blanks,
    dataset: Dataset,
    recipe: Recipe,
    options: FitOptions,
    on_progress: OnProgress | None = None,
) -> Filling:
    """One model is tested, and another that learns from the test rows too fills the blanks."""
    training = train_and_test(dataset, recipe, options, on_progress, refit=True)
    if training.interrupted:
        raise KeyboardInterrupt
    return fill_blanks(blanks, training.model, training.evaluation, training.scored_on)


def fill_blanks(
    blanks: Blanks, model: Model, evaluation: Evaluation, scored_on: str = "test"
) -> Filling:
    """Write the copy. The `evaluation` says how far to trust the model, and how to round."""
    name, frame = str(blanks.table.target), blanks.frame[blanks.rows]
    predictor, known = Predictor(model), unnamed(blanks.table.frame[name])
    soft = np.concatenate([predictor.predict_soft(part) for part in in_pieces(model, [frame])])
    predictor.warn(blanks.lines[blanks.rows])
    added = {"filled": pl.Series(np.ones(len(soft), bool))}
    amounts = in_examples = None
    if isinstance(evaluation.scores, RegressionScores):
        known_amounts = as_array(known)
        lowest = 0 if known_amounts.min() >= 0 else -np.inf
        round_off = partial(rounded, known=known_amounts, error=evaluation.scores.mae)
        amounts = round_off(np.maximum(soft, lowest))
        if isinstance(model.head, Count):  # Rare events would all be rounded to 0.
            added["expected"] = pl.Series([float(f"{count:.4g}") for count in soft])
        if model.intervals is not None:
            low, high = np.maximum(model.bounds(frame, soft, USUAL_LEVEL), lowest).T
            added["low"] = pl.Series(np.minimum(round_off(low, direction=np.floor), amounts))
            added["high"] = pl.Series(np.maximum(round_off(high, direction=np.ceil), amounts))
        values, nonzero = pl.Series(amounts), np.flatnonzero(known_amounts)
        above = blanks.known_rows[nonzero].searchsorted(blanks.rows) - 1
        examples = nonzero[np.maximum(above, 0)]
        in_examples = known_amounts[examples]
    else:
        classes = model.head.values(model.head.predictions(soft))
        examples = _rows_of_labels(model.head.labels, known)[classes]
        values = known.gather(examples)
        added["probability"] = pl.Series(soft[np.arange(len(soft)), classes].round(3))
    for reasons in _reasons(model, frame, soft):
        has_comma = blanks.spelling.decimal == ","
        added[reasons.name] = with_decimal_commas(reasons, model) if has_comma else reasons
    taken = len(blanks.names)
    names = unique_names([*blanks.names, *(f"{shown(name)}_{key}" for key in added)])[taken:]
    columns = pl.DataFrame(dict(zip(names, added.values(), strict=True)))
    edits = Edits(
        blanks.names,
        blanks.rows,
        blanks.known_rows[examples],
        amounts,
        in_examples,
        blanks.spelling,
        blanks.spelling.decimal,
        columns,
        [own for own, key in zip(names, added, strict=True) if key in ("low", "high")],
    )
    write_atomically(blanks.out, partial(blanks.copy.write, edits))
    cells = pl.DataFrame({"line": blanks.lines[blanks.rows], "value": values}).hstack(columns)
    calibration_rows = model.intervals.rows if model.intervals else 0
    return Filling(name, cells, len(known), evaluation, scored_on, calibration_rows)


def _reasons(model: Model, frame: pl.DataFrame, soft: np.ndarray) -> pl.DataFrame:
    """For the amount, or for the class that is filled in, even where it is not the positive one."""
    labels = model.head.labels
    if len(labels) != 2:
        return pl.DataFrame(Explainer(model, frame).reason_columns(frame, _REASONS))
    is_second = model.head.values(model.head.predictions(soft)) == 1
    parts = [
        pl.DataFrame(Explainer(model, frame, label).reason_columns(frame.filter(rows), _REASONS))
        for label, rows in zip(labels, [~is_second, is_second], strict=True)
        if rows.any()
    ]
    return pl.concat(parts)[np.argsort(np.argsort(is_second, kind="stable"))]


def _are_headings(
    frame: pl.DataFrame,
    cells: pl.DataFrame,
    names: list[str],
    columns: list[Column],
    is_known: np.ndarray,
) -> np.ndarray:
    """A mask of the rows that only head a section or hold a remark.

    They are far emptier than the known rows, and hold no number, date or known category, unless
    that is the category of the row below.
    """
    filled, telling = np.zeros((2, frame.height), int)
    for column in columns:
        if not (column.is_feature or column.holds == "names"):
            continue
        text = present_text(unnamed(cells.to_series(names.index(column.name))), ())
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
    return (telling == 0) & (filled < fewest) & (filled <= np.median(filled[is_known]) / 2)


def _fillable(
    rows: np.ndarray,
    is_heading: np.ndarray,
    cells: pl.Series,
    column: Column,
    copy: FileCopy,
    source: str,
) -> np.ndarray:
    """Of the rows that read as missing, those with nothing of the user's to overwrite."""
    is_fixed = copy.fixed_rows(rows)
    is_heading = is_heading & ~is_fixed
    is_open = ~(is_fixed | is_heading)
    typed = as_text(unnamed(cells.gather(rows[is_open]))).fill_null("")
    is_kept = ~_mean_missing(typed, cells, column)
    reasons = []
    if count := int(is_fixed.sum()):
        reasons.append(
            f"{counted(count, 'cell')} with a formula, or merged into another. "
            "To fill such a cell, clear or unmerge it."
        )
    if count := int(is_kept.sum()):
        found = listed(list(dict.fromkeys(map(strip, typed.filter(is_kept)))))
        reasons.append(
            f"{counted(count, 'cell')} with words or signs ({found}). "
            f"To fill such a cell, name its text with {setting('missing')}."
        )
    if count := int(is_heading.sum()):
        reasons.append(f"{counted(count, 'blank')} in rows with only a heading or a remark.")
    if is_kept.all():
        raise DensaError(f'"{column.name}" in {source} has no cell to fill, only {reasons[0]}')
    for reason in reasons:
        message = f'in "{column.name}", the copy will keep {reason}'
        warn("cells_kept", message, column.name, private=True)
    return rows[is_open][~is_kept]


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


def _mark_name(target: str) -> str:
    return f"{shown(target)}_filled"


def _usable_columns(
    columns: list[Column],
    blank: pl.DataFrame,
    known: pl.DataFrame,
    options: ReadOptions,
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


def _rows_of_labels(labels: list[Any], known: pl.Series) -> np.ndarray:
    """For each class, the first of the known rows that has it."""
    firsts = known.arg_unique()
    row_of = dict(zip(known.gather(firsts).to_list(), firsts.to_list(), strict=True))
    if lacking := [str(label) for label in labels if label not in row_of]:
        raise DensaError(f"the model has the class {listed(lacking)}, which this table lacks.")
    return np.array([row_of[label] for label in labels])
