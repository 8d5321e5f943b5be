"""Find the column names and the first row of data, under whatever stands above them.

The rules know three kinds of cell: a value (a number or a date), a missing cell, and a word
(anything else). That is enough to tell a header or a note from data.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise, zip_longest
from statistics import multimode
from typing import NamedTuple

from densa.findings import Remedy, note
from densa.io.raw_table import FileOptions, NoRows, OddRows

HEAD_ROWS = 300  # in which the header is sought
_COLUMNS_SEEN = 100  # enough to judge a row by
_ABOVE, _DESCRIPTION = "what stands above the table", "a row that describes the columns"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_VALUE = re.compile(
    r"(?i)[-+\u2212($€£¥₹\s]*+[.,]?\d[\d\s.,:/'\u2019+-]*+(?:[et][-+]?\d[\d:.+-]*+z?|[ap]m)?"
    rf"[\s%$€£¥₹)]*|(?:\d{{1,2}}[ -]?)?{_MONTH}[ -]?\d[\d\s,:-]*|[-+]?inf(?:inity)?"
)
_RULED_LINE = re.compile(r"[-=+:_ ]*(?:---|===|___)[-=+:_ ]*")
_MISSING = re.compile(r"(?i)[-\u2013\u2014?.]*|:|n/?a|nan|null|none|#[a-z/0]+[!?]|#n/a|\\n")
_YEAR = re.compile(r"(19|20)\d\d")
_PERIOD = re.compile(rf"(?i){_YEAR.pattern}([-/]\d{{2,4}})?|{_MONTH}[ -]?\d+")  # 2019/20, Jan-21
_PLACEHOLDER = re.compile(r"(?:[XY]|V|Column ?|Unnamed: )\d+|Y")
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|(?:in )?(?:[%‰°$€£#/-]+|°\s?[cf]|deg\w*|[kcmµμun]?(?:[mglsvwajn]|pa|hz)"
    r"|h|hrs?|min|sec|d|t|k|c|lbs?|oz|ft|in|mph|kwh|hpa|m?bar|psi|rpm|bpm|pp[mb]|mmhg|m?mol|db|pcs"
    r"|usd|eur|gbp|units?|count|percent|years?|yrs?|months?|days?|hours?|minutes?|seconds?"
    r"|(?:yy|mm|dd|hh)[ymdhs/.: -]+)[23²³]?(?:/\S+)?"
)
_ROLE = re.compile(r"class|target|label|feature|input|output|meta|ignore", re.IGNORECASE)
# Under the names, Orange writes each column's type or values, and then its flags.
_ORANGE_TYPE = re.compile(r"[cdstn]|continuous|discrete|string|text|time|numeric|basket")
_ORANGE_FLAGS = re.compile(r"(?:(?:[cmiw]|class|meta|ignore|weight|\S+=(?:\\ |\S)*)(?: +|$))*")
_LABEL = re.compile(  # what is said of a column: a type, a role, a statistic, a tag or a question
    r"(?i)(?:u?int|integer|float|double|decimal|num(?:ber|eric)?|str(?:ing)?|text|object|(?:var)?char"
    r"|bool(?:ean)?|date|datetime|categor(?:y|ical)|factor|discrete|continuous|nominal|ordinal|id"
    rf"|{_ROLE.pattern}|mean|avg|sum|required|optional|(?:open-ended )?response)[\d(), ]*"
    r"|<\w+>|(?-i:#[a-z].*)|\{.*\}|\w.* .*\?"
)
_ANSWER = re.compile(  # what only a row of data says
    r"(?i)\W?(?:(?:no(?! of)|not|did not|don.t|prefer not) .{1,20}|unknown|missing|pending|refused"
    r"|declined|absent|skipped|error|yes|no|tb[acd]|n\.?[ad]|[<>~≤≥] ?(?:[\d.,]+|lo[dq])|bdl|trace"
    r"|dn[fsq]|dsq|(?!1[0,]* )[\d.,]+ [^\W\d]{1,5})\W?"  # 170 cm; but 1,000 t is a unit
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
    def used_width(self) -> int:  # not counting empty cells at the end
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    @property
    def is_ruled_line(self) -> bool:  # as databases and Markdown draw under a header
        return _RULED_LINE.fullmatch(" ".join(self.cells)) is not None

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("# ", "##", "% ", "//", "```", "sep="))

    @property
    def is_units(self) -> bool:
        return sum(bool(_UNIT.fullmatch(cell)) for cell in self.filled) > len(self.filled) / 2

    @property
    def is_group_headings(self) -> bool:  # as when each heading covers several columns
        return len(set(self.filled)) <= 0.6 * len(self.cells)

    def completes(self, other: "TextRow") -> bool:
        return all(bool(cell) != bool(other.at(i)) for i, cell in enumerate(self.cells))

    def at(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


def text_rows(records: Iterable[tuple[int, Sequence[str | None]]]) -> list[TextRow]:
    stripped = [(line, [(cell or "").strip() for cell in record]) for line, record in records]
    after_blank = [False, *(not any(cells) for _, cells in stripped)]
    rows = [TextRow(*row, after_blank[i]) for i, row in enumerate(stripped) if any(row[1])]
    # Blank rows mean nothing in a file that is double spaced.
    if sum(row.after_blank for row in rows) > max(2, len(rows) // 2):
        return [row._replace(after_blank=False) for row in rows]
    return rows


def is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not _MISSING.fullmatch(cell) and not is_value(cell)


def is_value_column(rows: Sequence[TextRow], position: int) -> bool:
    present = [cell for row in rows if not _MISSING.fullmatch(cell := row.at(position))]
    return sum(map(is_value, present)) >= max(1, 0.7 * len(present))


def quantile(counts: list[int], share: float) -> int:
    return sorted(counts)[int(len(counts) * share)]


class Header(NamedTuple):
    names: list[str]  # one for each column; "" where there is none
    first_data_line: int
    line: int | None  # of the names


def find_header(name: str, rows: list[TextRow], options: FileOptions, odd_rows: OddRows) -> Header:
    ruled_lines = [row.line for row in rows if row.is_ruled_line]
    if not (rows := [row for row in rows if not row.is_ruled_line]):
        raise NoRows(f"{name} is empty.")
    described = _orange_lines(rows)
    odd_rows.skipped[_DESCRIPTION].update(described)
    rows = [row for row in rows if row.line not in described]
    body = _Body(rows)
    top = next((i for i, row in enumerate(rows) if body.is_data(row)), 0)
    # No names are in a preamble that is wider than the table, or in # rows over a row of words.
    if not (top and rows[top].after_blank and len(rows[top - 1].filled) > body.width):
        top = next((i for i, row in enumerate(rows) if not row.cells[0].startswith("#")), 0)
        top *= 1 < top < len(rows) / 2 and body.words(rows[top]) == len(body.value_columns) > 0
    odd_rows.skipped[_ABOVE].update(row.line for row in rows[:top])
    rows = rows[top:]
    at = None if options.header is False else _header_position(rows, body, options)
    names: list[str] = []
    if at is None:
        at = start = next((i for i, row in enumerate(rows) if body.may_start(row)), 0)
        if options.header is None:
            remedy = Remedy("header", None, "take the first row for names")
            note("no_header", "found no header, so columns go by position.", remedy=remedy)
    else:
        names, start = _read_headings(rows, at, options.expected or (), odd_rows)
    if start == len(rows):
        raise NoRows(f"{name} has a header but no rows.")
    odd_rows.skipped[_ABOVE].update(row.line for row in rows[:at])
    odd_rows.skipped["a ruled line"].update(line for line in ruled_lines if line < rows[start].line)
    line = rows[at].line if names else None
    return Header(_one_name_per_column(names, rows[start:]), rows[start].line, line)


def _orange_lines(rows: list[TextRow]) -> list[int]:
    """Those of the types and the flags, if the table is in Orange's format."""
    if len(rows) < 4:
        return []
    types, flags, *data = rows[1:]
    named = [i for i, cell in enumerate(types.cells) if _ORANGE_TYPE.fullmatch(cell)]
    lists = [i for i, cell in enumerate(types.cells) if data[0].at(i) in cell.split() != [cell]]
    if not all(i in named or " " in cell or not cell for i, cell in enumerate(types.cells)):
        return []
    has_flags = not flags.after_blank and all(map(_ORANGE_FLAGS.fullmatch, flags.cells))
    # Letters are also categories, but then they come again in their column.
    foreign = [i for i in named if all(row.at(i) != types.at(i) for row in data)] + lists
    if len(foreign) <= max(1, len(types.filled) / 2) or not (has_flags or flags.after_blank):
        return []
    return [types.line, flags.line] if has_flags else [types.line]


class _Body:
    """What the rows of data look like, judged from the later rows of the head."""

    def __init__(self, rows: list[TextRow]) -> None:
        rows = [row for row in rows if not row.is_comment] or rows
        least_filled = min(2, quantile([len(row.filled) for row in rows], 0.75))
        full = [row for row in rows if len(row.filled) >= least_filled]
        self.later = later = full[len(full) // 2 :][-60:]
        self.usual_filled = quantile([len(row.filled) for row in later], 0.5)
        self.width = max(multimode(len(row.cells) for row in later))
        columns = range(min(self.width, _COLUMNS_SEEN))
        self.value_columns = [i for i in columns if is_value_column(later, i)]
        self.counts = [Counter(row.at(i) for row in full) for i in columns]
        few = [i for i in columns if len(self.counts[i]) <= min(10, len(full) / 5)]
        self.category_columns = [i for i in few if i not in self.value_columns]

    def words(self, row: TextRow) -> int:
        """How many cells hold a word where the data holds values."""
        return sum(is_word(row.at(i)) for i in self.value_columns)

    def values(self, row: TextRow) -> list[str]:
        """The cells that hold a value where the data does."""
        return [row.at(i) for i in self.value_columns if is_value(row.at(i))]

    def repeats(self, row: TextRow) -> int:
        """How many of the row's words come again in their own column."""
        return sum(is_word(row.at(i)) and seen[row.at(i)] > 1 for i, seen in enumerate(self.counts))

    def is_wide(self, row: TextRow) -> bool:
        """Whether the row has enough cells to belong to the table."""
        if row.is_comment and len(row.cells) != self.width:
            return False
        if len(row.filled) == 1 and row.used_width == 2 == self.width:
            return True  # an index column, which has no name, and one other
        return len(row.filled) > self.usual_filled / 2 and not row.filled[0].endswith(":")

    def is_data(self, row: TextRow) -> bool:
        return self.is_wide(row) and not row.is_comment and len(self.values(row)) > self.words(row)

    def may_start(self, row: TextRow) -> bool:
        """Whether a table with no header could begin here."""
        is_sparse_data = len(row.cells) == self.width and len(self.values(row)) > self.words(row)
        is_detail = row.is_comment or row.filled[0].endswith(":")
        return (self.is_wide(row) or is_sparse_data) and not is_detail

    def fits(self, cell: str, position: int) -> bool:
        """Whether the cell is like one in the column, as S07 is like S12."""
        if (position in self.value_columns and is_value(cell)) or _ANSWER.fullmatch(cell):
            return True
        pattern = re.compile(re.sub(r"\d+", r"\\d+", re.escape(cell)))
        return any(map(pattern.fullmatch, self.counts[position]))

    def is_label(self, cell: str, position: int, name: str) -> bool:
        """Whether the cell reads as said of its column, in a way that the data does not."""
        column = [cell, *(row.at(position) for row in self.later)]
        signs = [[bool(_LABEL.fullmatch(text)) for text in column]]
        if position in self.category_columns + self.value_columns:
            signs += [[len(name) > 2 and name.lower() in text.lower() for text in column]]
            signs += [[cell.count(" ") > 2 and len(text) > len(cell) / 2 for text in column]]
        is_unit = position in self.value_columns and _UNIT.fullmatch(cell) is not None
        return is_unit or any(found[0] and sum(found) == 1 for found in signs)


def _header_position(rows: list[TextRow], body: _Body, options: FileOptions) -> int | None:
    names = {name.casefold() for name in options.expected or ()}
    found = [len(names & {cell.casefold() for cell in row.cells}) for row in rows[:50]]
    best = found.index(max(found))
    if found[best] > min(len(names), max(len(rows[best].filled), body.usual_filled)) / 2:
        return best
    wide = [i for i, r in enumerate(rows) if body.is_wide(r) or r.completes(rows[i - 1])] or [0]
    if body.value_columns:
        at = _header_above_values(rows, body, _after_preamble(rows, body, wide))
    else:  # With few rows there is no telling, so a model that knew no header decides.
        is_short = options.expected == () and len(rows) < 10
        at = None if is_short else _header_above_words(rows, body, wide)
    return wide[0] if at is None and options.header else at


def _after_preamble(rows: list[TextRow], body: _Body, wide: list[int]) -> list[int]:
    """Details of an export can be as wide as the table, but a blank row ends them."""
    for at in (i for i in reversed(wide[1:40]) if rows[i].after_blank):
        is_all_names = body.words(rows[at]) == len(body.value_columns) and not rows[at].is_units
        is_early = sum(body.is_data(rows[i]) for i in wide if i < at) < min(10, len(rows) - at - 1)
        if is_all_names and is_early and not body.repeats(rows[at]):
            return [i for i in wide if i >= at]
    return wide


def _header_above_values(rows: list[TextRow], body: _Body, wide: list[int]) -> int | None:
    """Of the rows with words over the columns of values, the one most like a header."""
    first_data = next((i for i in wide if body.is_data(rows[i])), wide[-1] + 1)
    candidates = [i for i in wide if i < first_data and body.words(rows[i])]
    is_named = first_data - 1 in candidates and len(set(rows[first_data - 1].filled)) >= body.width
    if not is_named and first_data < len(rows) - 1 and _are_names(rows[first_data:], body):
        return first_data

    def rank(i: int) -> tuple[int, ...]:
        row = rows[i]
        is_units = i - 1 in candidates and row.is_units and not rows[i - 1].is_group_headings
        fits_width = abs(row.used_width - body.width) <= 1 or len(row.cells) == body.width
        is_placeholders = i + 1 in candidates and all(map(_PLACEHOLDER.fullmatch, row.filled))
        flags = not row.is_comment, not is_units, fits_width, not is_placeholders
        return *flags, body.words(row), len(set(row.filled))

    return max(candidates, key=rank, default=None)


def _are_names(rows: list[TextRow], body: _Body) -> bool:
    """Whether the first row has periods, wavelengths or 0, 1, 2 over nothing of the sort."""
    first, *others = rows[:20]
    if body.repeats(first):
        return False
    categories = [first.at(i) for i in body.category_columns]
    is_new = all(first.at(i) and body.counts[i][first.at(i)] == 1 for i in body.category_columns)
    is_plain = all(cell.isdigit() or is_word(cell) for cell in first.filled)
    if is_new and is_plain and (len(categories) > 1 or any(map(is_value, categories))):
        return True
    if order := _order(first, body):
        return all(_order(row, body) < order for row in others)
    are_periods = all(map(_PERIOD.fullmatch, body.values(first))) and any(map(is_word, first.cells))
    below = (cell for row in others for cell in body.values(row))
    return are_periods and not any(re.fullmatch(rf"{_PERIOD.pattern}|\d{{4}}", c) for c in below)


def _order(row: TextRow, body: _Body) -> int:
    """From left to right: 3 for a run of years or dates, 2 for even steps, 1 for any run."""
    cells = body.values(row)
    if all(re.fullmatch(r"\d{4}(-\d\d){1,2}", cell) or _YEAR.fullmatch(cell) for cell in cells):
        if len(cells) > 2:
            return 3 * (sorted(set(cells)) in (cells, cells[::-1]))
        return 3 * (len("".join(cells)) == 8 and cells[0] < cells[1])
    if not all(re.fullmatch(r"\d{1,9}(\.\d+)?", cell) for cell in cells):
        return 0
    steps = {round(float(b) - float(a), 6) for a, b in pairwise(cells)}
    is_even = len(steps) == 1 and min(steps) > 0
    if len(cells) >= 12:
        return is_even + (min(steps) > 0 or max(steps) < 0)
    # A few values can be in order by chance, so they need even steps and a further sign.
    count_from_0 = steps == {1} and cells[0] == "0" and (len(cells) >= 3 or not row.cells[0])
    are_labels = len(cells) >= 3 and (body.words(row) > 0 or float(cells[0]) >= 100)
    return 2 * (is_even and (count_from_0 or are_labels))


def _header_above_words(rows: list[TextRow], body: _Body, wide: list[int]) -> int | None:
    """With no values to go by, the names are the words that do not come again lower down."""
    at = next((i for i in wide[:10] if rows[i].after_blank and i < len(rows) / 2), wide[0])
    if body.repeats(rows[at]) or rows[at].is_comment:
        at = wide[0]
    if rows[at].is_group_headings and len(rows) > max(10, at + 1):
        at += not body.repeats(rows[at + 1])
    # A column that is empty, or whose cells mostly differ, is no evidence either way.
    repetitive = sum(len(seen) < seen.total() / 2 and any(seen) for seen in body.counts)
    repeats = body.repeats(rows[at])
    return None if repeats >= len(body.counts) / 2 or repeats >= repetitive > 0 else at


def _read_headings(
    rows: list[TextRow], at: int, expected: Sequence[str], odd_rows: OddRows
) -> tuple[list[str], int]:
    """The names in and around the row `at`, and the position of the first row of data."""
    head, above, start = rows[at], rows[at - 1], at + 1
    is_heading = len(above.filled) > 1 and any(len(r.cells) >= above.used_width for r in rows[at:])
    if at > 0 and is_heading and not head.after_blank and not above.is_comment:
        head = _joined(above, head, expected)
    while start < min(len(rows) - 1, at + 8):
        row, last, below = rows[start], rows[start - 1], _Body(rows[start + 1 :])
        # Under several rows of headings, pandas gives the name of its index a row of its own.
        is_alone = start > at + 1 and row.used_width == 1 < len(last.filled) and not last.is_units
        if is_alone and not below.fits(row.cells[0], 0):
            head = head if _ROLE.fullmatch(row.cells[0]) else _joined(head, row, row.filled)
        elif _describes_columns(row, head, below):
            unnamed = (i for i in range(1, len(row.cells)) if head.at(i) in ("", head.at(i - 1)))
            if any(map(row.at, unnamed)) and not row.is_units:
                head = _joined(head, row, expected)
        else:
            is_like = any(below.fits(row.at(i), i) for i in range(len(below.counts)))
            if not is_like and sum(len(seen) <= seen.total() / 3 for seen in below.counts) > 1:
                note("odd_row", f"kept line {row.line}, though it is unlike all below it")
            break
        odd_rows.skipped["a row of units" if row.is_units else _DESCRIPTION].add(row.line)
        start += 1
    first, *others = (" ".join(cell.split()) for cell in head.cells)
    return [first if first.startswith("# of") else first.removeprefix("# "), *others], start


def _describes_columns(row: TextRow, head: TextRow, below: _Body) -> bool:
    """Whether the row's cells are foreign to their columns, as units, questions and types are."""
    key, *others = [i for i, seen in enumerate(below.counts) if any(seen)] or [0]
    cells = {i: row.at(i) for i in (key, *others) if not _MISSING.fullmatch(row.at(i))}
    fitting = {i for i, cell in cells.items() if below.fits(cell, i)}
    foreign = cells.keys() - fitting
    if lacks_key := not row.at(key) and below.counts[key][""] <= len(below.later) / 10:
        # A name under a spanning heading may be a year, and that of a tick box is its one answer.
        ticks = {i for i in fitting if below.counts[i].keys() == {"", cells[i]}}
        fitting -= ticks | {i for i in fitting if "" in head.cells[i : i + 2]}
    labels = {i for i in foreign if below.is_label(cells[i], i, head.at(i))}
    words, categories = foreign & set(below.value_columns), foreign & set(below.category_columns)
    # A row of data may hold a name or a question, and a remark or two. Repeats count once.
    signs = {cells[i]: 2 * (i in words) + 2 * (i in labels) for i in words | labels}
    names = foreign - words - categories - {i for i in labels if not cells[i].endswith("?")}
    has_name = names and not lacks_key and key not in words & labels
    is_bare = len(foreign - words) == 1 and not re.search(r"\d", "".join(below.counts[key]))
    is_remark = has_name and 0 < len(signs) <= 1 + (is_bare and not labels)
    if is_remark or key in fitting or (fitting and len(signs) <= 3 * len(fitting)):
        return False
    adds_names = any(is_word(c) or _YEAR.fullmatch(c) for i, c in cells.items() if not head.at(i))
    is_uniform = len(set(row.filled)) == 1 < len(row.filled)
    score = sum(signs.values()) + min(len((categories | labels) - words), 2) + is_uniform
    phrases = {cells[i] for i in categories if cells[i].count(" ") > 1}
    score += lacks_key * (1 + 3 * adds_names) + 2 * (len(phrases) > 2)
    return score >= 4 or (is_uniform and row.filled[0] in ("-", "--", ":"))


def _joined(upper: TextRow, lower: TextRow, expected: Sequence[str]) -> TextRow:
    """A column's name is its lower cell. Where that is blank or shared, the upper one names it."""
    plain = [cell or above for cell, above in zip_longest(lower.cells, upper.cells, fillvalue="")]
    names, heading, counts = plain.copy(), "", Counter(lower.filled)
    for i, cell in enumerate(lower.cells if plain != lower.cells or all(upper.cells[1:]) else ()):
        heading = upper.at(i) or heading
        is_spanned = not upper.at(i) or (upper.at(i + 1) in ("", heading) and lower.at(i + 1))
        if cell.lower().endswith("response") and upper.at(i):
            names[i] = heading
        elif counts[cell] > 1:
            names[i] = f"{heading} {cell}" if is_spanned or upper.at(i - 1) == heading else heading
    known = set(expected)  # A model may know the columns by the cells of one row alone.
    return TextRow(0, max(names, plain, upper.cells, key=lambda each: len(known & set(each))))


def _one_name_per_column(names: list[str], rows: list[TextRow]) -> list[str]:
    """Empty cells at the end of every line make no difference."""
    rows = [row for row in rows if not row.is_comment] or rows
    width = max(multimode(len(row.cells) for row in rows if len(row.cells) > 1), default=1)
    if names and min(width, max(multimode(row.used_width for row in rows))) > len(names):
        return names  # the rows are too long, and the reader says so
    return (names + [""] * width)[: max(width, TextRow(0, names).used_width)]
