"""How the lines of a text file split into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from densa.errors import DensaError
from densa.files.cells import is_value
from densa.files.raw import FileOptions, check_width

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = "\t;|,"  # of two that fit equally well, the one less likely inside a cell wins
_RARE_SEPARATORS = "^~:"
_UNSEEN = "\x1f"  # a separator that no cell holds
_WIDE_GAP = re.compile(r" *\t\s*|  +")
_TWO_NUMBERS = re.compile(r"(?<!\S)[-+]?[\d.,]+ +[-+]?[\d.,]+(?!\S)")
_LINES_SEEN, _WIDEST_PRINT = 200, 1000
_OPEN_QUOTE = re.compile(r'(?:^|\t)"(?:[^"]|"")*+$')
_TEXT_FORMULA = re.compile(r'^="(.*)"$')
_LONGEST_CELL = 1 << 24
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


class UnclosedQuote(Exception):
    """The quote that opens in the record at `line` does not close where a cell ends."""

    def __init__(self, line: int, ran_out: bool) -> None:
        self.line = line
        self.ran_out = ran_out


@dataclass(frozen=True)
class Dialect:
    separator: str  # " " stands for any run of spaces and tabs
    quote: str = '"'
    escape: str | None = None
    is_aligned: bool = False  # two or more spaces separate, and one does not
    gutters: tuple[int, ...] = ()  # and so do these places, which are blank in every line
    is_wrapped: bool = False  # a spreadsheet took each line for one cell, and quoted it

    def records(self, text: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
        """Each record with the line that it begins on."""
        lines = [line + "\n" for line in self.tidy(text).split("\n")[:-1]]
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        # A record that reaches the added blank line was still inside its quotes.
        reader = self._reader([*lines, "\n"], strict=False)
        start = 0
        try:
            for record in reader:
                if start == len(lines):
                    return
                if reader.line_num > len(lines):
                    raise UnclosedQuote(first_line + start, ran_out=True)
                if reader.line_num > start + 1:
                    list(self._reader(lines[start : reader.line_num], strict=True))
                if '="' in lines[start]:  # ="007" keeps a spreadsheet from dropping the zeros
                    record = [_TEXT_FORMULA.sub(r"\1", cell) for cell in record]
                yield first_line + start, record
                start = reader.line_num
        except csv.Error:
            raise UnclosedQuote(first_line + start, ran_out=False) from None

    def tidy(self, text: str) -> str:
        """The same lines, with one separator between cells and only sound quotes."""
        if self.is_wrapped:
            return "\n".join(map(_unwrapped, text.split("\n")))
        if self.is_aligned:
            return "\n".join(map(self._with_tabs, text.split("\n")))
        if self.separator == "\t" and self.quote == '"' and '"' in text and not self.escape:
            return _quote_stray_quotes(text)
        if self.separator != " ":
            return text
        if self.quote in text:
            return "\n".join(line.strip().replace("\t", " ") for line in text.split("\n"))
        return "\n".join(" ".join(line.split()) for line in text.split("\n"))

    def _with_tabs(self, line: str) -> str:
        if not self.gutters or any(line[at : at + 1].strip() for at in self.gutters):
            return _WIDE_GAP.sub("\t", line.strip())
        return "\t".join(line[a:b].strip() for a, b in pairwise([0, *self.gutters, None]))

    def _reader(self, lines: list[str], strict: bool) -> "Reader":
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )

    def opening(self, text: str, most: int) -> list[tuple[int, list[str]]]:
        """The first records of a text that may stop in the middle of one."""
        records = []
        try:
            for record in islice(self.records(text), most):
                records.append(record)
        except UnclosedQuote:
            pass
        return records


def _unwrapped(line: str) -> str:
    return line[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*+"', line) else line


def _quote_stray_quotes(text: str) -> str:
    """Most programs that write tabs quote nothing, so in a whole row an open quote is text."""
    lines = text.split("\n")
    tabs = [line.count("\t") for line in lines[:-1]]
    usual = max(Counter(tabs).items(), key=lambda item: item[1])[0]
    is_open = False
    for at, line in enumerate(lines[:-1]):
        if line.count('"') % 2 == 0:
            continue
        if is_open or not _OPEN_QUOTE.search(line):
            is_open = False
        elif usual > 0 and tabs[at : at + 2] == [usual, usual]:
            cells = line.replace('"', '""').split("\t")
            lines[at] = "\t".join(f'"{cell}"' if '"' in cell else cell for cell in cells)
        else:
            is_open = True
    return "\n".join(lines)


def find_dialect(name: str, text: str, options: FileOptions) -> Dialect:
    lines = text.split("\n")
    check_width(
        name, 1 + max(line.count(mark) for line in lines[:_LINES_SEEN] for mark in SEPARATORS)
    )
    if not any(mark in lines[0] for mark in SEPARATORS):
        check_width(name, len(lines[0].split()))
    telling = [line for line in lines if line.strip() and not line.startswith(("#", "%", "```"))]
    sample = "\n".join((telling or lines)[:_LINES_SEEN]) + "\n"
    dialect = Dialect(",", _find_quote(sample), _find_escape(sample))
    if options.separator is not None:
        return replace(dialect, separator=_given_separator(options.separator))
    if declared := _SEP_LINE.match(text):
        return replace(dialect, separator=declared[1])
    if options.expected and lines[0].strip(' "') in options.expected:
        return replace(dialect, separator=_UNSEEN)  # a lone column, whatever its cells hold
    dialect = replace(dialect, separator=_find_separator(sample, dialect))
    return _better_than(dialect, sample) or dialect


def _better_than(usual: Dialect, sample: str) -> Dialect | None:
    """A rarer dialect in which every line splits alike, if they do not in the usual one."""
    widths = _widths(sample, usual)
    if widths != {1} and (usual.separator != " " or len(widths) == 1):
        return None
    rare = [Dialect("\t", is_aligned=True)]
    if "  " in sample and len(gutters := _find_gutters(sample)) > 1:
        rare.append(Dialect("\t", is_aligned=True, gutters=gutters))
    rare = [dialect for dialect in rare if not _TWO_NUMBERS.search(dialect.tidy(sample))]
    first = sample.partition("\n")[0]
    if widths == {1} and not is_value(first.strip('"')):
        rare += [replace(usual, separator=mark) for mark in _RARE_SEPARATORS]
        if first.startswith('"'):
            rare += [Dialect(mark, is_wrapped=True) for mark in SEPARATORS]
    found = {dialect: _widths(sample, dialect) for dialect in rare}
    even = [dialect for dialect in rare if len(found[dialect]) == 1 and found[dialect] != {1}]
    return max(even, key=lambda dialect: min(found[dialect]), default=None)


def _find_gutters(sample: str) -> tuple[int, ...]:
    """The places that are blank in every line, before each cell of the first line."""
    first, *others = lines = sample.split("\n")[:-1]
    if max(map(len, lines)) > _WIDEST_PRINT:
        return ()
    below = {at for line in others for at, mark in enumerate(line) if mark != " "}
    filled = below | {at for at, mark in enumerate(first) if mark != " "}
    starts = [at for at in sorted(filled) if at - 1 not in filled]
    strips = [range(a, b) for a, b in pairwise([*starts, _WIDEST_PRINT])]
    gutters = []
    for left, right in pairwise(strips):
        # One space beside a word with nothing under it is inside a name.
        in_name = right.start - 2 in filled and (below.isdisjoint(left) or below.isdisjoint(right))
        if first[right.start : right.stop].strip() and not in_name:
            gutters.append(right.start - 1)
    return tuple(gutters)


def _widths(sample: str, dialect: Dialect) -> set[int]:
    return {len(cells) for _, cells in dialect.opening(sample, _LINES_SEEN) if cells}


def _given_separator(given: str) -> str:
    separator = _NAMED.get(given.lower(), given)
    if len(separator) != 1 or not separator.isascii() or separator in "\"'\\\r\n":
        raise DensaError(f'--separator takes one character, "tab" or "space", not "{given}".')
    return separator


def _find_separator(sample: str, dialect: Dialect) -> str:
    fits = {mark: _fit(sample, replace(dialect, separator=mark)) for mark in SEPARATORS + " "}
    best = max(SEPARATORS, key=fits.__getitem__)
    rival = max(SEPARATORS.replace(",", ""), key=fits.__getitem__)
    if best == "," and fits[rival] >= 0.7 and _commas_are_in_numbers(sample, rival):
        return rival
    # Spaces are in many cells, so they separate only where nothing else does.
    others_fail = fits[best] < 0.5 or (best == "," and _commas_are_in_numbers(sample, " "))
    if fits[" "] >= 0.7 and fits[" "] > fits[best] and others_fail:
        return " "
    lined_up = re.search(r"\d  +[-\d]", sample) or ("\t\t" in sample and fits[best] < 1)
    return " " if best == "\t" and lined_up and fits[" "] == 1 else best


def _commas_are_in_numbers(sample: str, separator: str) -> bool:
    cells = sample.replace("\n", separator).split(separator)
    return all(is_value(cell.strip()) for cell in cells if "," in cell)


def _fit(sample: str, dialect: Dialect) -> float:
    """Near 1 if every line splits, and into the same number of cells; 0 if none splits."""
    records = [cells for _, cells in dialect.opening(sample, _LINES_SEEN)]
    counts = Counter(len(cells) for cells in records if len(cells) > 1)
    if not counts:
        return 0.0
    agreeing = max(counts.values()) / len(records)
    if dialect.separator == " ":
        return agreeing
    # Rows that omit their empty cells disagree, but all of them still split.
    return 0.5 * agreeing + 0.5 * counts.total() / len(records)


def _find_quote(sample: str) -> str:
    single = re.findall(r"(?:^|[,;\t|] ?)'[^'\n]*'(?=[,;\t|]|$)", sample, re.MULTILINE)
    mostly_quotes = 2 * len(single) >= 0.9 * sample.count("'")
    return "'" if len(single) >= 2 and mostly_quotes and '"' not in sample else '"'


def _find_escape(sample: str) -> str | None:
    """Database exports write a quote inside a cell as \\" rather than as two."""
    return "\\" if re.search(r'\\"[^,;\t|\n"]', sample) else None
