"""Find the column names and the first row of data, under whatever stands above them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from densa.files.cells import Row, holds_values, is_gap, is_value, is_word
from densa.files.raw import FileOptions, NoRows, Remarks

HEAD_ROWS = 300
_COLUMNS_SEEN = 100  # enough to judge a row by
_PLACEHOLDER = re.compile(r"(?:[XY]|V|Column ?|Unnamed: )\d+|Y")
_UNIT = re.compile(
    r"[(\[].*[)\]]|(?:in )?(?:[%‰°$€£#/-]+|°\s?[cf]|deg\w*|[kcmµμun]?(?:m|g|l|s|v|w|a|j|n|pa|hz)"
    r"|h|hrs?|min|sec|d|t|k|c|lbs?|oz|ft|in|mph|kwh|hpa|m?bar|psi|rpm|bpm|pp[mb]|mmhg|m?mol|db|pcs"
    r"|usd|eur|gbp|units?|count|percent|years?|yrs?|months?|days?|hours?|minutes?|seconds?"
    r"|(?:yy|mm|dd|hh)[ymdhs/.: -]+)[23²³]?(?:/\S+)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    header: list[str]  # one for each column; "" where there is none
    first_line: int


def find_layout(name: str, rows: list[Row], options: FileOptions, remarks: Remarks) -> Layout:
    rules = [row.line for row in rows if row.is_rule]
    rows = [row for row in rows if not row.is_rule]
    if not rows:
        raise NoRows(f"{name} is empty.")
    body = _Body(rows)
    if prose := _count_prose(rows, body):
        remarks.skipped["what stands above the table"].update(row.line for row in rows[:prose])
        rows = rows[prose:]
    at = _find_header(rows, body, options)
    if at is None:
        header, start = [], next((i for i, row in enumerate(rows) if body.may_start(row)), 0)
        if options.header is None:
            remarks.said.append(
                "found no header, so columns go by position; --header says otherwise"
            )
    else:
        header, start = _names(rows, at), at + 1
        while start < min(len(rows) - 1, at + 4) and body.is_subheading(rows[start]):
            kind = "a row of units" if _is_units(rows[start]) else "a second row of headings"
            if not _is_units(rows[start]) and _names_the_unnamed(rows[start], header):
                header = [low or high for high, low in zip(header, rows[start].cells, strict=True)]
            else:
                remarks.skipped[kind].add(rows[start].line)
            start += 1
        if at + 1 < start < len(rows) - 1 and body.is_lone_label(rows[start]):
            remarks.skipped["a second row of headings"].add(rows[start].line)
            header[0] = rows[start].cells[0] or header[0]
            start += 1
    if start == len(rows):
        raise NoRows(f"{name} has a header but no rows.")
    for row in rows[: start if at is None else at]:
        remarks.skipped["what stands above the table"].add(row.line)
    remarks.skipped["a ruled line"].update(line for line in rules if line < rows[start].line)
    return Layout(_fit_to_rows(header, rows[start:]), rows[start].line)


class _Body:
    """What the rows of data look like, judged from the later rows of the head."""

    def __init__(self, rows: list[Row]) -> None:
        plain = [row for row in rows if not _is_comment(row)] or rows
        most = sorted(len(row.filled) for row in plain)[len(plain) * 3 // 4]
        full = [row for row in plain if len(row.filled) >= min(2, most)]
        self.rows = full[len(full) // 2 :][-60:]
        self.filled = sorted(len(row.filled) for row in self.rows)[len(self.rows) // 2]
        self.width = _commonest([len(row.cells) for row in self.rows])
        self.seen = range(min(self.width, _COLUMNS_SEEN))
        self.value_columns = [i for i in self.seen if holds_values(self.rows, i)]
        self.counts = {i: Counter(row.at(i) for row in full) for i in self.seen}

    def words(self, row: Row) -> int:
        """How many cells hold a word where the data holds numbers or dates."""
        return sum(is_word(row.at(i)) for i in self.value_columns)

    def values(self, row: Row) -> int:
        return sum(is_value(row.at(i)) for i in self.value_columns)

    def repeats(self, row: Row) -> int:
        """How many of the row's words come again in their own column."""
        return sum(is_word(row.at(i)) and self.counts[i][row.at(i)] > 1 for i in self.seen)

    def is_out_of_place(self, row: Row) -> bool:
        """Whether the row is the odd one out in each column of a few words, and there is one."""
        few = [i for i in self.seen if i not in self.value_columns and len(self.counts[i]) <= 10]
        few = [i for i in few if self.counts[i].total() >= 5 * len(self.counts[i])]
        odd = [i for i in few if self.counts[i][row.at(i)] == 1 and not is_gap(row.at(i))]
        return bool(few) and odd == few and (len(odd) > 1 or is_value(row.at(odd[0])))

    def is_wide(self, row: Row) -> bool:
        if _is_comment(row) and len(row.cells) != self.width:
            return False
        if len(row.filled) == 1 and row.span == 2 == self.width:
            return True  # an index column, which has no name, and one other
        return len(row.filled) > self.filled / 2 and not row.filled[0].endswith(":")

    def is_data(self, row: Row) -> bool:
        return self.is_wide(row) and not _is_comment(row) and self.values(row) > self.words(row)

    def may_start(self, row: Row) -> bool:
        """Whether a table with no header could begin here."""
        if _is_comment(row):
            return False
        sparse_data = len(row.cells) == self.width and self.values(row) > self.words(row)
        return self.is_wide(row) or (sparse_data and not row.filled[0].endswith(":"))

    def is_lone_label(self, row: Row) -> bool:
        """Under several rows of headings, pandas gives the name of its index a row of its own."""
        return len(row.filled) == 1 < self.filled and not self.values(row) + self.repeats(row)

    def is_subheading(self, row: Row) -> bool:
        if len(row.filled) > 1 and all(set(cell) <= {"-", ":"} for cell in row.filled):
            return True  # units that are all none
        if self.values(row) or not self.value_columns:
            return False
        if _is_units(row) and not all(map(is_gap, row.cells)):
            return any(_UNIT.fullmatch(row.at(i).strip("-")) for i in self.value_columns)
        return self.words(row) >= max(2, len(self.value_columns) / 2) and not self.repeats(row)


def _count_prose(rows: list[Row], body: _Body) -> int:
    """The lines before a blank one and data, if the last has too many words to be a header."""
    at = next((i for i, row in enumerate(rows) if body.is_data(row)), 0)
    return at if at and rows[at].after_gap and len(rows[at - 1].filled) > body.width else 0


def _find_header(rows: list[Row], body: _Body, options: FileOptions) -> int | None:
    if options.header is False:
        return None
    if options.expected and (at := _row_with_names(rows, options.expected)) is not None:
        return at
    wide = [i for i, row in enumerate(rows) if body.is_wide(row)] or [0]
    if body.value_columns:
        at = _header_above_values(rows, body, wide)
    else:
        at = _header_above_words(rows, body, wide, options)
    return wide[0] if at is None and options.header else at


def _row_with_names(rows: list[Row], expected: Sequence[str]) -> int | None:
    names = {name.casefold() for name in expected}
    found = [len(names & {cell.casefold() for cell in row.cells}) for row in rows[:50]]
    at = found.index(max(found))
    return at if found[at] > min(len(names), len(rows[at].filled)) / 2 else None


def _header_above_values(rows: list[Row], body: _Body, wide: list[int]) -> int | None:
    wide = _after_preamble(rows, body, wide)
    first_data = next((i for i in wide if body.is_data(rows[i])), wide[-1] + 1)
    above = [i for i in wide if i < first_data and body.words(rows[i])]
    if first_data < len(rows) and _has_numbers_for_names(rows[first_data:], body):
        return first_data
    if not above:
        return None

    def merit(i: int) -> tuple[int, ...]:
        row = rows[i]
        return (
            not _is_comment(row),
            not (i - 1 in above and _is_units(row) and not _is_groups(rows[i - 1])),
            abs(row.span - body.width) <= 1 or len(row.cells) == body.width,
            not (i + 1 in above and all(map(_PLACEHOLDER.fullmatch, row.filled))),
            body.words(row),
            len(set(row.filled)),
        )

    return max(above, key=merit)


def _after_preamble(rows: list[Row], body: _Body, wide: list[int]) -> list[int]:
    """Details of an export can be as wide as the table, but a blank row ends them."""
    for at in reversed(wide[1:40]):
        row = rows[at]
        names_all = body.words(row) == len(body.value_columns) and not _is_units(row)
        if row.after_gap and names_all and not body.repeats(row) and at < len(rows) - 1:
            before = [rows[i] for i in wide if i < at]
            if sum(map(body.is_data, before)) < min(10, len(rows) - at - 1):
                return [i for i in wide if i >= at]
    return wide


def _has_numbers_for_names(rows: list[Row], body: _Body) -> bool:
    """Years, wavelengths or pandas' 0, 1, 2 over columns that hold nothing of the sort."""
    first, others = rows[0], rows[1:20]
    if not others or body.repeats(first):
        return False
    if body.is_out_of_place(first) and all(
        cell.isdigit() or is_word(cell) for cell in first.filled
    ):
        return True
    if _is_series(first, body):
        return not any(_is_series(row, body) for row in others)
    years = [i for i in body.value_columns if _is_year(first.at(i))]
    return (
        len(years) == body.values(first)
        and len(years) < len(first.filled)
        and not any(len(row.at(i)) == 4 and row.at(i).isdigit() for row in others for i in years)
    )


def _is_series(row: Row, body: _Body) -> bool:
    cells = [row.at(i) for i in body.value_columns if is_value(row.at(i))]
    if all(re.fullmatch(r"\d{4}-\d\d(-\d\d)?", cell) for cell in cells):
        return len(cells) >= 3 and all(a < b for a, b in pairwise(cells))
    if not all(re.fullmatch(r"\d{1,9}(\.\d+)?", cell) for cell in cells):
        return False
    steps = {round(float(b) - float(a), 6) for a, b in pairwise(cells)}
    if len(cells) >= 12:
        return min(steps) > 0 or max(steps) < 0
    years = all(map(_is_year, cells))
    counting = steps == {1} and cells[0] == "0" and (len(cells) >= 3 or not row.cells[0])
    labelled = len(cells) >= 3 and (body.words(row) > 0 or float(cells[0]) >= 100)
    return counting or (len(steps) == 1 and min(steps) > 0 and (years or labelled))


def _header_above_words(
    rows: list[Row], body: _Body, wide: list[int], options: FileOptions
) -> int | None:
    """With no numbers to go by, names are what does not come again lower down."""
    at = next((i for i in wide[:10] if rows[i].after_gap and i < len(rows) / 2), wide[0])
    if body.repeats(rows[at]) or _is_comment(rows[at]):
        at = wide[0]
    if _is_groups(rows[at]) and at + 1 < len(rows) and not body.repeats(rows[at + 1]):
        at += len(rows) > 10
    unnamed_before = options.expected == () and len(rows) < 10
    # A column whose cells all differ cannot speak either way.
    telling = sum(len(counts) < 0.5 * counts.total() for counts in body.counts.values())
    repeats = body.repeats(rows[at])
    return None if unnamed_before or repeats >= len(body.seen) / 2 or repeats >= telling > 0 else at


def _names(rows: list[Row], at: int) -> list[str]:
    names = [" ".join(cell.split()) for cell in rows[at].cells]
    names[0] = names[0].removeprefix("# ") if not names[0].startswith("# of") else names[0]
    above = rows[at - 1]
    if at > 0 and len(above.filled) > 1 and not rows[at].after_gap and not _is_comment(above):
        # A heading that is merged over two rows stands in the upper one.
        return [name or above.at(i) for i, name in enumerate(names)]
    return names


def _names_the_unnamed(row: Row, header: list[str]) -> bool:
    """As under a heading that is merged across several columns."""
    return len(row.cells) == len(header) and any(
        row.cells[i] and not header[i] for i in range(1, len(header))
    )


def _fit_to_rows(header: list[str], rows: list[Row]) -> list[str]:
    """One name for each column. Empty cells at the end of every line make no difference."""
    rows = [row for row in rows if not _is_comment(row)] or rows
    lengths = [len(row.cells) for row in rows if len(row.cells) > 1] or [1]
    width = _commonest(lengths)
    if not header:
        return [""] * width
    if width > len(header) and _commonest([row.span for row in rows]) > len(header):
        return header  # the rows are too long, and the reader says so
    width = max(width, Row(0, header).span)
    return (header + [""] * width)[:width]


def _commonest(counts: list[int]) -> int:
    return max(Counter(counts).items(), key=lambda item: (item[1], item[0]))[0]


def _is_year(cell: str) -> bool:
    return re.fullmatch(r"(19|20)\d\d", cell) is not None


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("# ", "##", "% ", "//", "```", "sep="))


def _is_units(row: Row) -> bool:
    return sum(_UNIT.fullmatch(cell) is not None for cell in row.filled) > len(row.filled) / 2


def _is_groups(row: Row) -> bool:
    return len(set(row.filled)) <= 0.6 * len(row.cells)
