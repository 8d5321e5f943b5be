"""Tell a table's totals, and the notes under it, from its rows."""

import re

import numpy as np
import polars as pl

from densa.files.cells import Row, filled_rows, holds_values, is_value, is_word
from densa.files.raw import Block

_TAIL_ROWS = 100
_TOTAL = re.compile(
    r"(?:(?:grand|overall|sub)[ -]?)?(?:totals?|sum|summe|gesamt\w*|insgesamt|totaal|totale|somme"
    r"|suma|razem|итого|合計|合计)(?: result| général| general| \(.*\))?\s?:?",
    re.IGNORECASE,
)
_SUBTOTAL = r"(?i)\b(?:(?:sub-?)?totals?|(?:zwischen)?summe|ergebnis|(?:ins)?gesamt)\b"
_STATISTIC = re.compile(
    r"(?:average|avg|mean|median|min|max|minimum|maximum|count|sd|std|stdev|all|mittelwert)\.?:?",
    re.IGNORECASE,
)
_ROW_COUNT = re.compile(r"\(?\d+ (?:row|record)(?:s|\(s\))? (?:selected|affected|in set).*")
_PROSE = re.compile(r"[*©†#(\[`=_-]|[^\W\d][\w ]*:(?:\s|$)|(?:\S+\s+){2}\S")


def find_footer(block: Block, lengths: np.ndarray, is_whole: bool) -> dict[int, str]:
    """What each row of the footer is, by line. `lengths` counts each row's cells as written."""
    lines = block.lines[-_TAIL_ROWS:].tolist()
    rows = filled_rows(zip(lines, block.cells.tail(_TAIL_ROWS).rows(), strict=True))
    ragged = {
        line
        for line, length in zip(lines, lengths[-_TAIL_ROWS:], strict=True)
        if length != block.cells.width
    }
    footer = dict.fromkeys(_second_table(rows), "notes under the table")
    rows = [row for row in rows if row.line not in footer]
    while len(rows) > 1:
        row, above = rows[-1], rows[:-1]
        if _is_total(row, above) or (is_whole and _is_sum(row, block)):
            footer[row.line] = "a row of totals"
        elif _is_note(row, above, ragged):
            footer[row.line] = "notes under the table"
        else:
            break
        rows.pop()
    return footer


def find_subtotals(block: Block) -> dict[int, str]:
    """Rows named as totals whose numbers are those of the rows just above them, or of all below."""
    labels = block.cells.to_series(0).cast(pl.String)
    named = np.flatnonzero(labels.str.contains(_SUBTOTAL).fill_null(False).to_numpy()).tolist()
    if not 0 < len(named) <= len(labels) / 2 or block.cells.width < 2:
        return {}
    numbers = np.column_stack([_as_numbers(cells) for cells in block.cells[:, 1:21]])
    found = {}
    for before, at, after in zip([-1, *named], named, [*named[1:], None], strict=False):
        own = numbers[at] != 0
        for group in (numbers[before + 1 : at], numbers[at + 1 : after]):
            adds_up = np.isclose(group.sum(axis=0)[own], numbers[at, own], rtol=1e-3)
            if len(group) and adds_up.sum() > len(adds_up) / 2:
                found[int(block.lines[at])] = "a row of totals"
    return found


def _as_numbers(cells: pl.Series) -> np.ndarray:
    text = cells.cast(pl.String).str.replace(",", ".", literal=True)
    return np.nan_to_num(text.cast(pl.Float64, strict=False).to_numpy(), posinf=0, neginf=0)


def _second_table(rows: list[Row]) -> list[int]:
    """A short, narrower table under a blank row and a heading of its own."""
    at = max((i for i, row in enumerate(rows) if row.after_gap), default=0)
    above, below = rows[:at], rows[at:]
    if len(below) > len(above) / 2 or not below or any(map(is_value, below[0].cells)):
        return []
    is_narrower = max(row.span for row in below) < sorted(row.span for row in above)[at // 4]
    return [row.line for row in below] if is_narrower else []


def _is_total(row: Row, above: list[Row]) -> bool:
    label = next((cell for cell in row.filled if is_word(cell)), "")
    if not label:
        return False
    position = row.cells.index(label)
    column = [other.at(position) for other in above]
    if label in column or len(above) < 2:
        return False
    lone_word = sum(map(is_word, row.cells)) == 1
    if _TOTAL.fullmatch(label):
        return lone_word or label == row.filled[0]
    # "Total sales" among a few regions is a total; "Total Recall" among films is not.
    is_repetitive = len(set(column)) <= len(column) / 3 or holds_values(above, position)
    if _TOTAL.fullmatch(label.split()[0]) and lone_word and is_repetitive:
        return not any(cell.startswith(label.split()[0]) for cell in column[:-3])
    # "Average" and "All" are also ordinary categories.
    is_unique = len(set(column)) == len(column) >= 10
    among_totals = row.after_gap or any(_TOTAL.fullmatch(cell) for cell in column[-4:])
    stands_out = holds_values(above, position) or is_unique or among_totals
    return lone_word and stands_out and _STATISTIC.fullmatch(label) is not None


def _is_sum(row: Row, block: Block) -> bool:
    """Whatever its label, a row in which the numbers are the sums of their columns."""
    count = int(np.searchsorted(block.lines, row.line))
    if count < 5 or sum(map(is_word, row.cells)) > 1:
        return False
    sums = []
    for position in [i for i, cell in enumerate(row.cells) if is_value(cell)][:20]:
        numbers = _as_numbers(block.cells.to_series(position).head(count + 1))
        if np.count_nonzero(numbers[:-1]) >= 5 and numbers[-1]:
            sums.append(abs(numbers[:-1].sum() - numbers[-1]) <= 1e-4 * abs(numbers[-1]))
    return sum(sums) > len(sums) / 2 and (sum(sums) > 1 or len(row.filled) == 1)


def _is_note(row: Row, above: list[Row], ragged: set[int]) -> bool:
    if _ROW_COUNT.fullmatch(" ".join(row.filled)) or row.is_rule:
        return True
    first = row.filled[0]
    position = row.cells.index(first)
    usual = sorted(len(other.filled) for other in above)[len(above) * 3 // 4]
    data = [other for other in above if len(other.filled) >= usual]
    is_sparse = len(row.filled) <= usual / 2
    if not is_word(first) and not re.fullmatch(r"[-=_*`]{3,}", first):
        return False
    if any(other.at(position) == first for other in data):
        return False
    column_is_prose = sum(bool(_PROSE.match(other.at(position))) for other in data) > len(data) / 4
    is_label = first.endswith(":") or first.lower().startswith(("source:", "note:", "notes:"))
    if is_label and is_sparse:
        return True
    if _PROSE.match(first) and not column_is_prose:
        is_ragged = row.line in ragged and not any(map(is_value, row.cells[2:]))
        if is_sparse or is_label or is_ragged:
            return True
    if not is_sparse or sum(map(is_value, row.cells)) > 1:
        return False
    # Anything sparse is a note when a blank row parts it from the last full row.
    set_apart = any(other.after_gap for other in [*above, row] if other.line > data[-1].line)
    is_alone = len(row.filled) == 1
    return set_apart or (is_alone and (row.line in ragged or holds_values(data, position)))
