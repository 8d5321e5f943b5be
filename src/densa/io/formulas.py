"""Which formulas of a workbook read given cells, directly or through other formulas."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from xlsxwriter.utility import xl_cell_to_rowcol

COLUMNS, ROWS = 1 << 14, 1 << 20
_CORNER = re.compile(r"(?:(\$?)([A-Z]{1,3}))?(?:(\$?)(\d+))?", re.IGNORECASE)
# The row of an address, outside quotes and brackets. This only recognises copies of one formula.
_RELATIVE_ROW = re.compile(
    r""""[^"]*"|'[^']*'|\[[^]]*]|((?<![\w.])[A-Za-z]{1,3}|:|(?<![\w$])(?=\d+:))(\d+)(?![\w.!(\[])"""
)
_TABLE_ITEM = re.compile(r"\[((?:'.|[^][])*)]")
_MOST_NESTED_NAMES = 20

Cell = tuple[str, int, int]  # sheet, row and column, from 0


class Area(NamedTuple):
    """A rectangle of cells, with its last row and column included."""

    sheet: str
    top: int
    left: int
    bottom: int
    right: int

    def cells(self) -> Iterator[Cell]:
        rows, columns = range(self.top, self.bottom + 1), range(self.left, self.right + 1)
        return product([self.sheet], rows, columns)

    def holds(self, sheet: str, row: int, column: int) -> bool:
        is_inside = self.top <= row <= self.bottom and self.left <= column <= self.right
        return is_inside and sheet == self.sheet


class Formula(NamedTuple):
    area: Area  # that holds its result
    text: str  # without "="
    written_at: tuple[int, int]  # the cell for which `text` is spelled, as a shared one is once
    is_pivot: bool = False


class _Reference(NamedTuple):
    sheet: str
    bounds: tuple[int, ...] = (0, 0, ROWS - 1, COLUMNS - 1)  # as in `Area`
    is_relative: tuple[bool, ...] = (False,) * 4  # such a bound counts from the formula's cell
    is_certain: bool = True

    def seen_from(self, row: int, column: int) -> Area:
        (top, left, bottom, right), moves = self.bounds, self.is_relative
        rows = (top + row * moves[0]) % ROWS, (bottom + row * moves[2]) % ROWS
        columns = (left + column * moves[1]) % COLUMNS, (right + column * moves[3]) % COLUMNS
        return Area(self.sheet, min(rows), min(columns), max(rows), max(columns))


def area_of(sheet: str, address: str) -> Area:
    """Of an address such as B2 or $B$2:D9."""
    return (_address(sheet, address, (0, 0)) or _Reference(sheet)).seen_from(0, 0)


@dataclass
class Formulas:
    """The names of sheets, tables, their columns and defined names are all case-folded."""

    sheets: list[str] = field(default_factory=list)
    formulas: list[Formula] = field(default_factory=list)
    # By the sheet to which a name is local, or "": its text, and the cell for which it is spelled.
    names: dict[tuple[str, str], tuple[str, tuple[int, int]]] = field(default_factory=dict)
    tables: dict[str, tuple[Area, list[str]]] = field(default_factory=dict)  # with their columns

    def dependents(self, cells: Iterable[Cell], only_certain: bool = False) -> list[Formula]:
        """Unless `only_certain`, a formula that cannot be resolved counts as reading the cells."""
        readers: defaultdict[Area, list[int]] = defaultdict(list)
        for area, number, is_certain in self._reads:
            if is_certain or not only_certain:
                readers[area].append(number)
        ranges = [area for area in readers if area[1:3] != area[3:]]
        sheets = np.array([area.sheet for area in ranges], str)
        top, left, bottom, right = np.array([area[1:] for area in ranges]).reshape(-1, 4).T
        found: set[int] = set()
        waiting = list(cells)

        def reach(area: Area) -> None:
            for number in set(readers.pop(area, ())) - found:
                found.add(number)
                waiting.extend(self.formulas[number].area.cells())

        while waiting:
            # Single cells are followed to the end first, so a running total takes one round.
            changed = defaultdict(list)
            while waiting:
                sheet, row, column = waiting.pop()
                changed[sheet, column].append(row)
                reach(Area(sheet, row, column, row, column))
            for (sheet, column), rows in changed.items():
                at = np.flatnonzero((left <= column) & (column <= right) & (sheets == sheet))
                known = np.sort(rows)
                for i in at[known.searchsorted(top[at]) < known.searchsorted(bottom[at], "right")]:
                    reach(ranges[i])
        return [self.formulas[number] for number in sorted(found)]

    @cached_property
    def _reads(self) -> list[tuple[Area, int, bool]]:
        """Each area that a formula reads, the formula's number, and whether that is certain."""
        reads = []
        parsed: dict[tuple[str, int, str], list[_Reference]] = {}
        for number, (area, text, (row, column), _) in enumerate(self.formulas):

            def relative(found: re.Match[str], row: int = row) -> str:
                return f"{found[1]}[{int(found[2]) - row}]" if found[2] else found[0]

            # Copies down a column are tokenized once, which is most of the time for a long sheet.
            key = area.sheet, column, _RELATIVE_ROW.sub(relative, text)
            if key not in parsed:
                parsed[key] = list(self._references(text, area, (row, column), 0))
            for each in parsed[key]:
                reads.append((each.seen_from(area.top, area.left), number, each.is_certain))
        return reads

    def _references(
        self, text: str, place: Area, written_at: tuple[int, int], depth: int
    ) -> Iterator[_Reference]:
        from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError

        try:
            tokens = Tokenizer(f"={text}").items
        except (TokenizerError, IndexError):
            yield from self._anywhere()
            return
        operands = [token.value for token in tokens if token.subtype == Token.RANGE]
        calls = [t.value[:-1] for t in tokens if (t.type, t.subtype) == (Token.FUNC, Token.OPEN)]
        # A function may give one end of a range, as in A2:INDEX(...).
        is_open_ended = any(":" in call for call in calls) or any(o[0] == ":" for o in operands)
        operands += [call.rpartition(":")[0] for call in calls if ":" in call]
        functions = {call.rpartition(":")[2].casefold() for call in calls}
        operands += [name for name in functions if self._definition(place.sheet, name)]  # LAMBDA
        found = [
            reference
            for operand in operands
            for reference in self._operand(operand.lstrip(":@"), place, written_at, depth)
        ]
        yield from found
        if functions & {"indirect", "evaluate"}:
            yield from self._anywhere()
        elif is_open_ended or "offset" in functions:
            yield from (_Reference(each.sheet, is_certain=False) for each in found)

    def _operand(
        self, text: str, place: Area, written_at: tuple[int, int], depth: int
    ) -> Iterable[_Reference]:
        parts = re.fullmatch(r"(?:('(?:[^']|'')*'|(?:\[\d+])?[^[!]*)!)?(.*)", text, re.DOTALL)
        assert parts is not None
        prefix, rest = (parts[1] or "").casefold(), parts[2]
        prefix = prefix[1:-1].replace("''", "'") if prefix.startswith("'") else prefix
        prefix = prefix.removeprefix("[0]")
        if "[" in prefix or rest.startswith("_xlpm."):  # another workbook; a variable of LET
            return []
        first, _, last = (prefix or place.sheet).partition(":")
        if not {first, last or first} <= set(self.sheets):
            return self._anywhere()
        ends = sorted(self.sheets.index(sheet) for sheet in (first, last or first))
        rest = rest.replace(f":{parts[1]}!", ":")  # Homes!A2:Homes!C2
        if address := _address(first, rest, written_at):
            return [address._replace(sheet=sheet) for sheet in self.sheets[ends[0] : ends[1] + 1]]
        if (defined := self._definition(first, rest.casefold())) and depth < _MOST_NESTED_NAMES:
            return self._references(defined[0], place, defined[1], depth + 1)
        return self._table_part(rest.casefold(), place) or self._anywhere()

    def _definition(self, sheet: str, name: str) -> tuple[str, tuple[int, int]] | None:
        return self.names.get((sheet, name)) or self.names.get(("", name))

    def _table_part(self, text: str, place: Area) -> list[_Reference]:
        """Of a reference such as Sales[[#This Row],[Price]:[Tax]]; none if it is unknown."""
        name = text.partition("[")[0]
        around = (table for table in self.tables.values() if table[0].holds(*place[:3]))
        if (table := self.tables.get(name) if name else next(around, None)) is None:
            return []
        (sheet, top, left, bottom, right), names = table
        items = [item.removeprefix("@") for item in _TABLE_ITEM.findall(text)]
        named = [re.sub("'(.)", r"\1", item) for item in items if item and item[0] != "#"]
        if not set(named) <= set(names):
            return []
        if columns := [left + names.index(column) for column in named]:
            left, right = min(columns), max(columns)
        rows = {item for item in items if item.startswith("#")}
        if rows == {"#this row"} or "[@" in text:
            return [_Reference(sheet, (0, left, 0, right), (True, False, True, False))]
        return [_Reference(sheet, (top, left, top if rows == {"#headers"} else bottom, right))]

    def _anywhere(self) -> list[_Reference]:
        return [_Reference(sheet, is_certain=False) for sheet in self.sheets]


def _address(sheet: str, text: str, written_at: tuple[int, int]) -> _Reference | None:
    """None unless the text is such as B2, $B$2:D9, B:D or 2:9."""
    corners = [_CORNER.fullmatch(corner) for corner in text.split(":")]
    if len(corners) > 2 or not corners[0] or not corners[-1]:
        return None
    if len(corners) == 1 and not (corners[0][2] and corners[0][4]):
        return None
    bounds, is_relative = [], []
    for corner, ends in ((corners[0], (0, 0)), (corners[-1], (ROWS - 1, COLUMNS - 1))):
        column_lock, letters, row_lock, digits = corner.groups()
        given = int(digits or 1) - 1, xl_cell_to_rowcol(f"{letters or 'A'}1".upper())[1]
        if given[0] >= ROWS or given[1] >= COLUMNS:
            return None
        for axis, lock in enumerate((row_lock, column_lock)):
            is_relative.append(lock == "")
            bound = ends[axis] if lock is None else given[axis]
            bounds.append(bound - written_at[axis] * (lock == ""))
    return _Reference(sheet, tuple(bounds), tuple(is_relative))
