"""Find the column names and the first row of data, under whatever stands above them.

The rules know three kinds of cell: a value (a number or a date), a missing cell, and a word
(anything else). That is enough to tell a header or a note from data.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import multimode
from typing import NamedTuple

from densa.io.raw_table import FileOptions, NoRows, Remarks
from densa.wording import setting

HEAD_ROWS = 300  # in which the header is sought
_COLUMNS_SEEN = 100  # enough to judge a row by
_ABOVE, _SUBHEADING = "what stands above the table", "a second row of headings"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_VALUE = re.compile(
    rf"[-+\u2212($€£¥₹\s]*+[.,]?\d[\d\s.,:/'\u2019+-]*+"
    r"(?:[et][-+]?\d[\d:.+-]*+z?|[ap]m)?[\s%$€£¥₹)]*"
    rf"|(?:\d{{1,2}}[ -]?)?{_MONTH}[ -]?\d[\d\s,:-]*|[-+]?inf(?:inity)?",
    re.IGNORECASE,
)
_RULED_LINE = re.compile(r"[-=+:_ ]*(?:---|===|___)[-=+:_ ]*")
_MISSING = re.compile(
    r"[-\u2013\u2014?.]*|:|n/?a|nan|null|none|#[a-z/0]+[!?]|#n/a|\\n", re.IGNORECASE
)
_YEAR = re.compile(r"(19|20)\d\d")
_PLACEHOLDER = re.compile(r"(?:[XY]|V|Column ?|Unnamed: )\d+|Y")
_UNIT = re.compile(
    r"[(\[].*[)\]]|(?:in )?(?:[%‰°$€£#/-]+|°\s?[cf]|deg\w*|[kcmµμun]?(?:m|g|l|s|v|w|a|j|n|pa|hz)"
    r"|h|hrs?|min|sec|d|t|k|c|lbs?|oz|ft|in|mph|kwh|hpa|m?bar|psi|rpm|bpm|pp[mb]|mmhg|m?mol|db|pcs"
    r"|usd|eur|gbp|units?|count|percent|years?|yrs?|months?|days?|hours?|minutes?|seconds?"
    r"|(?:yy|mm|dd|hh)[ymdhs/.: -]+)[23²³]?(?:/\S+)?",
    re.IGNORECASE,
)


class TextRow(NamedTuple):
    """A row that is not blank, with its cells stripped."""

    line: int
    cells: list[str]
    after_blank: bool = False

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def used_width(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    @property
    def is_ruled_line(self) -> bool:
        """As databases and Markdown draw under a header."""
        return _RULED_LINE.fullmatch(" ".join(self.cells)) is not None

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("# ", "##", "% ", "//", "```", "sep="))

    @property
    def is_units(self) -> bool:
        return sum(bool(_UNIT.fullmatch(cell)) for cell in self.filled) > len(self.filled) / 2

    @property
    def is_group_headings(self) -> bool:
        """Few different cells, as when each heading covers several columns."""
        return len(set(self.filled)) <= 0.6 * len(self.cells)

    def at(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


def text_rows(records: Iterable[tuple[int, Sequence[str | None]]]) -> list[TextRow]:
    rows, after_blank = [], False
    for line, record in records:
        cells = [(cell or "").strip() for cell in record]
        if any(cells):
            rows.append(TextRow(line, cells, after_blank))
        after_blank = not any(cells)
    # Blank rows mean nothing in a file that is double spaced.
    if sum(row.after_blank for row in rows) > max(2, len(rows) // 2):
        return [row._replace(after_blank=False) for row in rows]
    return rows


def is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not _is_missing(cell) and not is_value(cell)


def _is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def is_value_column(rows: Sequence[TextRow], position: int) -> bool:
    present = [cell for row in rows if not _is_missing(cell := row.at(position))]
    return sum(map(is_value, present)) >= max(1, 0.7 * len(present))


def quantile(counts: list[int], share: float) -> int:
    return sorted(counts)[int(len(counts) * share)]


class Header(NamedTuple):
    names: list[str]  # one for each column; "" where there is none
    first_data_line: int


def find_header(name: str, rows: list[TextRow], options: FileOptions, remarks: Remarks) -> Header:
    ruled_lines = [row.line for row in rows if row.is_ruled_line]
    rows = [row for row in rows if not row.is_ruled_line]
    if not rows:
        raise NoRows(f"{name} is empty.")
    body = _Body(rows)
    if prose := _count_prose(rows, body):
        remarks.skipped[_ABOVE].update(row.line for row in rows[:prose])
        rows = rows[prose:]
    at = _header_position(rows, body, options)
    names: list[str]
    if at is None:
        names, start = [], next((i for i, row in enumerate(rows) if body.may_start(row)), 0)
        if options.header is None:
            remarks.notes.append(
                f"found no header, so columns go by position; {setting('header')} says otherwise"
            )
    else:
        names, start = _read_headings(rows, at, body, remarks)
    if start == len(rows):
        raise NoRows(f"{name} has a header but no rows.")
    remarks.skipped[_ABOVE].update(row.line for row in rows[: start if at is None else at])
    remarks.skipped["a ruled line"].update(line for line in ruled_lines if line < rows[start].line)
    return Header(_one_name_per_column(names, rows[start:]), rows[start].line)


class _Body:
    """What the rows of data look like, judged from the later rows of the head."""

    def __init__(self, rows: list[TextRow]) -> None:
        rows = _without_comments(rows)
        least_filled = min(2, quantile([len(row.filled) for row in rows], 0.75))
        full = [row for row in rows if len(row.filled) >= least_filled]
        later = full[len(full) // 2 :][-60:]
        self.usual_filled = quantile([len(row.filled) for row in later], 0.5)
        self.width = _mode([len(row.cells) for row in later])
        columns = range(min(self.width, _COLUMNS_SEEN))
        self.value_columns = [i for i in columns if is_value_column(later, i)]
        self.counts = [Counter(row.at(i) for row in full) for i in columns]

    def words(self, row: TextRow) -> int:
        """How many cells hold a word where the data holds values."""
        return sum(is_word(row.at(i)) for i in self.value_columns)

    def values(self, row: TextRow) -> int:
        """How many cells hold a value where the data does."""
        return sum(is_value(row.at(i)) for i in self.value_columns)

    def repeats(self, row: TextRow) -> int:
        """How many of the row's words come again in their own column."""
        cells = zip(row.cells, self.counts, strict=False)
        return sum(is_word(cell) and counts[cell] > 1 for cell, counts in cells)

    def has_unique_categories(self, row: TextRow) -> bool:
        """Whether, in each column of a few categories, the row has a cell that no other has."""
        cells = [
            (row.at(i), counts)
            for i, counts in enumerate(self.counts)
            if i not in self.value_columns and len(counts) <= min(10, counts.total() / 5)
        ]
        if not cells or any(counts[cell] != 1 or _is_missing(cell) for cell, counts in cells):
            return False
        return len(cells) > 1 or is_value(cells[0][0])

    def is_wide(self, row: TextRow) -> bool:
        """Whether the row has enough cells to belong to the table."""
        if row.is_comment and len(row.cells) != self.width:
            return False
        if len(row.filled) == 1 and row.used_width == 2 == self.width:
            return True  # an index column, which has no name, and one other
        return len(row.filled) > self.usual_filled / 2 and not row.filled[0].endswith(":")

    def is_data(self, row: TextRow) -> bool:
        return self.is_wide(row) and not row.is_comment and self.values(row) > self.words(row)

    def may_start(self, row: TextRow) -> bool:
        """Whether a table with no header could begin here."""
        if row.is_comment:
            return False
        is_sparse_data = len(row.cells) == self.width and self.values(row) > self.words(row)
        return self.is_wide(row) or (is_sparse_data and not row.filled[0].endswith(":"))

    def is_index_name(self, row: TextRow) -> bool:
        """Under several rows of headings, pandas gives the name of its index a row of its own."""
        is_alone = len(row.filled) == 1 < self.usual_filled
        return is_alone and not self.values(row) and not self.repeats(row)

    def is_subheading(self, row: TextRow) -> bool:
        """Whether a row under the header holds units or further headings."""
        if len(row.filled) > 1 and all(set(cell) <= {"-", ":"} for cell in row.filled):
            return True  # a dash for each column without a unit
        if self.values(row) or not self.value_columns:
            return False
        if row.is_units and not all(map(_is_missing, row.cells)):
            return any(_UNIT.fullmatch(row.at(i).strip("-")) for i in self.value_columns)
        return self.words(row) >= max(2, len(self.value_columns) / 2) and not self.repeats(row)


def _count_prose(rows: list[TextRow], body: _Body) -> int:
    """The rows above a blank one and data, if the last has too many words to be a header."""
    at = next((i for i, row in enumerate(rows) if body.is_data(row)), 0)
    return at if at and rows[at].after_blank and len(rows[at - 1].filled) > body.width else 0


def _header_position(rows: list[TextRow], body: _Body, options: FileOptions) -> int | None:
    if options.header is False:
        return None
    if options.expected and (at := _row_with_names(rows, options.expected)) is not None:
        return at
    wide = [i for i, row in enumerate(rows) if body.is_wide(row)] or [0]
    if body.value_columns:
        at = _header_above_values(rows, body, _after_preamble(rows, body, wide))
    else:
        at = _header_above_words(rows, body, wide, options)
    return wide[0] if at is None and options.header else at


def _row_with_names(rows: list[TextRow], expected: Sequence[str]) -> int | None:
    names = {name.casefold() for name in expected}
    found = [len(names & {cell.casefold() for cell in row.cells}) for row in rows[:50]]
    at = found.index(max(found))
    return at if found[at] > min(len(names), len(rows[at].filled)) / 2 else None


def _after_preamble(rows: list[TextRow], body: _Body, wide: list[int]) -> list[int]:
    """Details of an export can be as wide as the table, but a blank row ends them."""
    for at in reversed(wide[1:40]):
        row = rows[at]
        is_all_names = body.words(row) == len(body.value_columns) and not row.is_units
        if row.after_blank and is_all_names and not body.repeats(row):
            data_above = sum(body.is_data(rows[i]) for i in wide if i < at)
            if data_above < min(10, len(rows) - at - 1):
                return [i for i in wide if i >= at]
    return wide


def _header_above_values(rows: list[TextRow], body: _Body, wide: list[int]) -> int | None:
    """Of the rows with words over the columns of values, the one most like a header."""
    first_data = next((i for i in wide if body.is_data(rows[i])), wide[-1] + 1)
    if first_data < len(rows) and _has_numbers_for_names(rows[first_data:], body):
        return first_data
    candidates = [i for i in wide if i < first_data and body.words(rows[i])]

    def rank(i: int) -> tuple[int, ...]:
        row = rows[i]
        is_units = i - 1 in candidates and row.is_units and not rows[i - 1].is_group_headings
        fits_width = abs(row.used_width - body.width) <= 1 or len(row.cells) == body.width
        is_placeholders = i + 1 in candidates and all(map(_PLACEHOLDER.fullmatch, row.filled))
        flags = not row.is_comment, not is_units, fits_width, not is_placeholders
        return *flags, body.words(row), len(set(row.filled))

    return max(candidates, key=rank, default=None)


def _has_numbers_for_names(rows: list[TextRow], body: _Body) -> bool:
    """Years, wavelengths or pandas' 0, 1, 2 over columns that hold nothing of the sort."""
    first, others = rows[0], rows[1:20]
    if not others or body.repeats(first):
        return False
    if body.has_unique_categories(first) and all(c.isdigit() or is_word(c) for c in first.filled):
        return True
    if _is_sequence(first, body):
        return not any(_is_sequence(row, body) for row in others)
    years = [i for i in body.value_columns if _YEAR.fullmatch(first.at(i))]
    below = (row.at(i) for row in others for i in years)
    has_years_below = any(len(cell) == 4 and cell.isdigit() for cell in below)
    return len(years) == body.values(first) < len(first.filled) and not has_years_below


def _is_sequence(row: TextRow, body: _Body) -> bool:
    """Whether the values run in order from left to right, as numbered or dated columns do."""
    cells = [row.at(i) for i in body.value_columns if is_value(row.at(i))]
    if all(re.fullmatch(r"\d{4}-\d\d(-\d\d)?", cell) for cell in cells):
        return len(cells) >= 3 and all(a < b for a, b in pairwise(cells))
    if not all(re.fullmatch(r"\d{1,9}(\.\d+)?", cell) for cell in cells):
        return False
    steps = {round(float(b) - float(a), 6) for a, b in pairwise(cells)}
    if len(cells) >= 12:
        return min(steps) > 0 or max(steps) < 0
    # A few values can be in order by chance, so they need even steps and a further sign.
    are_years = all(map(_YEAR.fullmatch, cells))
    count_from_0 = steps == {1} and cells[0] == "0" and (len(cells) >= 3 or not row.cells[0])
    are_labels = len(cells) >= 3 and (body.words(row) > 0 or float(cells[0]) >= 100)
    return len(steps) == 1 and min(steps) > 0 and (are_years or count_from_0 or are_labels)


def _header_above_words(
    rows: list[TextRow], body: _Body, wide: list[int], options: FileOptions
) -> int | None:
    """With no values to go by, the names are the words that do not come again lower down."""
    if options.expected == () and len(rows) < 10:
        return None  # too few rows to judge, and the model's own table had no header
    at = next((i for i in wide[:10] if rows[i].after_blank and i < len(rows) / 2), wide[0])
    if body.repeats(rows[at]) or rows[at].is_comment:
        at = wide[0]
    if rows[at].is_group_headings and len(rows) > max(10, at + 1):
        at += not body.repeats(rows[at + 1])
    # A column whose cells mostly differ is no evidence either way.
    repetitive = sum(len(counts) < 0.5 * counts.total() for counts in body.counts)
    repeats = body.repeats(rows[at])
    return None if repeats >= len(body.counts) / 2 or repeats >= repetitive > 0 else at


def _read_headings(
    rows: list[TextRow], at: int, body: _Body, remarks: Remarks
) -> tuple[list[str], int]:
    """The names in and around the row `at`, and the position of the first row of data."""
    names = [" ".join(cell.split()) for cell in rows[at].cells]
    if not names[0].startswith("# of"):
        names[0] = names[0].removeprefix("# ")
    above = rows[at - 1]
    if at > 0 and len(above.filled) > 1 and not rows[at].after_blank and not above.is_comment:
        # A heading that is merged over two rows stands in the upper one.
        names = [name or above.at(i) for i, name in enumerate(names)]
    start = at + 1
    while start < min(len(rows) - 1, at + 4) and body.is_subheading(row := rows[start]):
        # Under a heading that is merged across columns, the row below names each of them.
        fills_blanks = any(row.at(i) and not names[i] for i in range(1, len(names)))
        if fills_blanks and len(row.cells) == len(names) and not row.is_units:
            names = [lower or upper for upper, lower in zip(names, row.cells, strict=True)]
        else:
            remarks.skipped["a row of units" if row.is_units else _SUBHEADING].add(row.line)
        start += 1
    if at + 1 < start < len(rows) - 1 and body.is_index_name(row := rows[start]):
        remarks.skipped[_SUBHEADING].add(row.line)
        names[0] = row.cells[0] or names[0]
        start += 1
    return names, start


def _one_name_per_column(names: list[str], rows: list[TextRow]) -> list[str]:
    """Empty cells at the end of every line make no difference."""
    rows = _without_comments(rows)
    width = _mode([len(row.cells) for row in rows if len(row.cells) > 1] or [1])
    if names and min(width, _mode([row.used_width for row in rows])) > len(names):
        return names  # the rows are too long, and the reader says so
    width = max(width, TextRow(0, names).used_width)
    return (names + [""] * width)[:width]


def _without_comments(rows: list[TextRow]) -> list[TextRow]:
    return [row for row in rows if not row.is_comment] or rows


def _mode(counts: list[int]) -> int:
    """The most frequent; of several, the largest."""
    return max(multimode(counts))
