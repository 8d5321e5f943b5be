"""Copy an xlsx or xlsm workbook, changing only some cells of one sheet.

The sheet's XML is edited as text. Libraries that load and save a workbook drop its charts, pivot
tables and the results of its formulas.
"""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from html import escape
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

import numpy as np
from xlsxwriter.utility import xl_col_to_name, xl_range

from densa.errors import DensaError
from densa.findings import note, warn
from densa.io.edits import MARK, Edits, FileCopy
from densa.io.formula_files import read_formulas
from densa.io.formulas import COLUMNS, Area, Cell, area_of
from densa.io.raw_table import ByteSource
from densa.io.workbook import SheetOrigin
from densa.io.workbook_parts import linked_parts, percent_styles, sheet_parts

_BOOK, _STYLES = "xl/workbook.xml", "xl/styles.xml"
_YELLOW = '<fill><patternFill patternType="solid"><fgColor rgb="FFFFF2CC"/></patternFill></fill>'
_GENERAL, _TEXT = "0", "49"  # number formats
_MOST_ADDED, _WIDEST = 8, 60

Cells = dict[int, str]  # a row's elements, by column from 0


def editable_suffix(source: ByteSource) -> str | None:
    """The extension that a copy of this workbook needs. None for xls, xlsb and ods."""
    if not is_zipfile(stream := io.BytesIO(source.read())):
        return None
    with ZipFile(stream) as book:
        if not {_BOOK, "[Content_Types].xml"} <= set(book.namelist()):
            return None
        types = book.read("[Content_Types].xml")
    is_template, has_macros = b"template.main" in types, b"sheet.macroEnabled.main" in types
    return None if is_template else ".xlsm" if has_macros else ".xlsx"


class WorkbookCopy(FileCopy):
    """Lines count from 1, as in the sheet; the rows of an `Area` count from 0."""

    def __init__(self, origin: SheetOrigin, lines: np.ndarray, position: int) -> None:
        self._origin, self._lines, self._column = origin, lines, origin.left + position
        self._name, self._book = origin.sheet.casefold(), ZipFile(io.BytesIO(origin.source.read()))
        self._paths, self._formulas = sheet_parts(self._book), read_formulas(origin.source)
        self._path = self._paths[self._name]
        self._sheet = sheet = _Sheet(self._part(self._path))
        self._merged = [self._area(each) for each in _elements("mergeCell").findall(sheet.xml)]
        top = origin.header_line or lines[0]
        # The first column to the right of everything.
        self._free = max((a.right + 1 for a in self._merged if a.bottom + 1 >= top), default=0)
        for line in sheet.rows:
            for column, cell in sheet.cells(line).items():
                if column >= self._free and _elements("v|is|f").search(cell):
                    self._free = column + 1
        tables = linked_parts(self._book, self._path, "table").values()
        self._tables = {path: self._part(path) for path in tables}

    def check(self) -> None:
        """Say beforehand what a copy cannot do."""
        name = self._origin.source.name
        if self._free + _MOST_ADDED > COLUMNS:
            raise DensaError(f"{name} has no room for more columns. Write .csv or .parquet.")
        if any(part.startswith("_xmlsignatures/") for part in self._book.namelist()):
            warn(
                "signature",
                f"the digital signature of {name} will not hold for a copy that differs from it.",
            )
        if self._formulas.formulas and _is_manual(self._part(_BOOK)):
            note("calculation", f"{name} is set to manual calculation; its copy will not be.")
        sortable = _elements("table|autoFilter").findall(
            "".join([self._sheet.xml, *self._tables.values()])
        )
        if any(self._holds_target(each) and not self._can_extend(each) for each in sortable):
            warn(
                "outside_filter",
                f"the filter or table in {name} cannot be extended over the new columns, so "
                "sorting it will part them from their rows.",
            )

    def fixed_rows(self, rows: np.ndarray) -> np.ndarray:
        """Formulas, the ranges that they spill over, and cells that are merged into another."""
        column = self._column
        merged = [a._replace(top=a.top + (a.left == column)) for a in self._merged]
        fixed = {
            row
            for area in [*merged, *(formula.area for formula in self._formulas.formulas)]
            if area.sheet == self._name and area.left <= column <= area.right
            for row in range(area.top, area.bottom + 1)
        }
        return np.isin(self._lines[rows] - 1, list(fixed))

    def write(self, edits: Edits, stream: BinaryIO) -> None:
        names = self._book.namelist()
        styles = _Styles(
            self._part(_STYLES) if _STYLES in names else "", percent_styles(self._book)
        )
        changes = dict(self._filled_rows(edits, styles))
        if line := self._origin.header_line:
            cells = self._sheet.cells(line)
            style = _get(cells.get(self._column) or next(iter(cells.values()), ""), "s")
            changes[line] = {
                column: _cell(column, line, style, name)
                for column, name in enumerate(edits.added.columns, self._free)
            }
        parts = self._changed_sheets(changes) | {_STYLES: styles.xml()}
        parts[self._path] = self._with_room(parts[self._path], edits)
        parts |= self._extended(parts[self._path], edits.added.columns)
        parts[_BOOK] = _recalculated(parts[_BOOK])
        for path in linked_parts(self._book, _BOOK, "pivotCacheDefinition").values():
            parts[path] = _refreshed(self._part(path))
        # Zipped in memory: an archive that fails to write complains again when it is collected.
        with ZipFile(zipped := io.BytesIO(), "w", ZIP_DEFLATED) as copy:
            for name in dict.fromkeys(names):
                data = parts[name].encode() if name in parts else self._book.read(name)
                copy.writestr(name, data)
        stream.write(zipped.getbuffer())

    def _part(self, path: str) -> str:
        try:
            return self._book.read(path).decode()
        except UnicodeError:
            raise DensaError(
                f"{self._origin.source.name} is not stored as UTF-8, so it cannot be copied. "
                "Save it again in a spreadsheet program."
            ) from None

    def _area(self, element: str) -> Area:
        return area_of(self._name, _get(element, "ref"))

    def _changed_sheets(self, changes: dict[int, Cells]) -> dict[str, str]:
        """By path. Formulas that read a changed cell lose their results: LibreOffice calculates
        only those that have none, and a program that reads the file calculates nothing."""
        changed = [(self._name, line - 1, column) for line in changes for column in changes[line]]
        stale: defaultdict[str, list[Cell]] = defaultdict(list, {self._name: []})
        for formula in self._formulas.dependents(changed):
            if not formula.is_pivot:
                stale[formula.area.sheet] += formula.area.cells()
        parts = {}
        for name, cells in stale.items():
            is_own, path = name == self._name, self._paths[name]
            sheet = self._sheet if is_own else _Sheet(self._part(path))
            edited, stored = changes if is_own else {}, cache(sheet.cells)
            for _, row, column in cells:
                if cell := stored(row + 1).get(column):
                    edited.setdefault(row + 1, {})[column] = _without_result(cell, column, row + 1)
            parts[path] = sheet.with_cells(edited)
        return parts

    def _holds_target(self, element: str) -> bool:
        _, top, left, bottom, right = self._area(element)
        return left <= self._column <= right and top < self._lines[0] <= bottom + 1

    def _can_extend(self, element: str) -> bool:
        """The columns of a query's table are the query's to choose."""
        area = self._area(element)
        is_beside = (area.top + 1, area.right + 1) == (self._origin.header_line, self._free)
        return is_beside and self._holds_target(element) and not _get(element, "connectionId")

    def _extended(self, sheet: str, names: list[str]) -> dict[str, str]:
        """By path: the filter or table takes in the new columns, so that they sort with it."""

        def widened(found: re.Match[str]) -> str:
            if not self._can_extend(found[0]):
                return found[0]
            _, top, left, bottom, right = self._area(found[0])
            return _set(found[0], ref=xl_range(top, left, bottom, right + len(names)))

        def filter_range(found: re.Match[str]) -> str:
            scope = str(list(self._paths).index(self._name))
            if "_FilterDatabase" not in found[0] or _get(found[0], "localSheetId") != scope:
                return found[0]
            last = xl_col_to_name(self._free + len(names) - 1)
            return re.sub(r"(?<=:\$)[A-Z]+(?=[$\d]*<)", last, found[0])

        def columns(found: re.Match[str]) -> str:
            old = _elements("tableColumn").findall(found[0])
            numbered = enumerate(names, max(int(_get(column, "id")) for column in old) + 1)
            new = "".join(f'<tableColumn id="{i}" name="{_text(name)}"/>' for i, name in numbered)
            start = _set(_start_tag(found[0]), count=str(len(old) + len(names)))
            return "".join([start, *old, _prefixed(f"{new}</tableColumns>", start)])

        parts = {self._path: _elements("autoFilter").sub(widened, sheet), _BOOK: self._part(_BOOK)}
        if parts[self._path] != sheet:
            parts[_BOOK] = _elements("definedName").sub(filter_range, parts[_BOOK])
        for path, table in self._tables.items():
            if (wider := _elements("table").sub(widened, table)) != table:
                wider = _elements("autoFilter").sub(widened, wider)
                parts[path] = _elements("tableColumns").sub(columns, wider)
        return parts

    def _filled_rows(self, edits: Edits, styles: "_Styles") -> Iterator[tuple[int, Cells]]:
        column = self._column
        for i, new in enumerate(edits.added.iter_rows(named=True)):
            line = int(self._lines[edits.rows[i]])
            example = self._stored_cell(int(self._lines[edits.examples[i]]))
            own, like = _get(self._sheet.cells(line).get(column, ""), "s"), _get(example, "s")
            scale = None
            if edits.known is not None and _get(example, "t") in ("", "n"):
                # A sheet stores 10% as 0.1, and a duration in days.
                seen = float(_value(example)) / edits.known[i] if edits.known[i] else 1.0
                scale = min((abs(seen / each - 1), each) for each in (1, 0.01, 1 / 86_400))[1]

            def amount(value: float, scale: float | None = scale) -> str | float:
                return edits.spell(value) if scale is None else float(f"{value * scale:.15g}")

            style = styles.marked(own, like, keeps_format=scale in (1, None))
            if edits.amounts is None:
                cells = {column: _copied(example, column, line, style)}
            else:
                cells = {column: _cell(column, line, style, amount(edits.amounts[i]))}
            for at, (name, value) in enumerate(new.items(), self._free):
                if name in edits.in_units:
                    cells[at] = _cell(at, line, styles.unmarked(like), amount(value))
                elif value is not None:
                    cells[at] = _cell(at, line, "", MARK if value is True else value)
            yield line, cells

    def _stored_cell(self, line: int) -> str:
        """A cell that is merged down a column is stored in its first row."""
        around = (
            a for a in self._merged if a.left == self._column and a.top < line <= a.bottom + 1
        )
        return self._sheet.cells(next((area.top + 1 for area in around), line))[self._column]

    def _with_room(self, xml: str, edits: Edits) -> str:
        """With the new columns inside the sheet's stated size, visible, and wide enough."""
        first, last = self._free + 1, self._free + edits.added.width  # from 1, as in <col>

        def widened(dimension: re.Match[str]) -> str:
            _, top, left, _, right = self._area(dimension[0])
            bottom = max(self._sheet.rows) - 1
            return _set(dimension[0], ref=xl_range(top, left, bottom, max(right, last - 1)))

        data = next(_elements("sheetData").finditer(xml))
        head, before, after = xml[: data.start()], [], []
        for old in _elements("col").findall(head):
            low, high = int(_get(old, "min")), int(_get(old, "max"))
            before += [_set(old, max=str(min(high, first - 1)))] * (low < first)
            after += [_set(old, min=str(max(low, last + 1)))] * (high > last)
        new = []
        for at, texts in enumerate(
            zip(edits.added.columns, *edits.added_text(), strict=True), first
        ):
            width = min(_WIDEST, max(map(len, texts)) + 3)
            new.append(f'<col min="{at}" max="{at}" width="{width}" customWidth="1"/>')
        start, middle, end = (_prefixed(x, data[0]) for x in ("<cols>", "".join(new), "</cols>"))
        head = _elements("dimension").sub(widened, _elements("cols").sub("", head))
        return "".join([head, start, *before, middle, *after, end, xml[data.start() :]])


class _Sheet:
    """A sheet's XML, and where each of its rows is in that."""

    def __init__(self, xml: str) -> None:
        self.xml, line = xml, 0
        self.rows: dict[int, re.Match[str]] = {}
        data = next(_elements("sheetData").finditer(xml))
        for row in _elements("row").finditer(xml, *data.span()):
            line = int(_get(row[0], "r") or line + 1)
            self.rows[line] = row

    def cells(self, line: int) -> Cells:
        cells, column = {}, -1
        for cell in _elements("c").findall(self.rows[line][0]) if line in self.rows else ():
            place = _get(cell, "r")
            column = _column_number(place.rstrip("0123456789")) if place else column + 1
            cells[column] = cell
        return cells

    def with_cells(self, changes: dict[int, Cells]) -> str:
        pieces, done = [], 0
        for line in sorted(changes):
            row = self.rows[line]
            tag = _start_tag(row[0])
            new = {column: _prefixed(cell, tag) for column, cell in changes[line].items()}
            old = {
                column: cell if _get(cell, "r") else _set(cell, r=_place(column, line))
                for column, cell in self.cells(line).items()
            }
            cells = "".join(cell for _, cell in sorted((old | new).items()))
            start = re.sub(r"""\sspans=["'][^"']*.|/(?=>$)""", "", tag)
            pieces += [self.xml[done : row.start()], start, cells, _prefixed("</row>", tag)]
            done = row.end()
        return "".join([*pieces, self.xml[done:]])


class _Styles:
    """Adds cell styles to a workbook's own, which keep their numbers."""

    def __init__(self, xml: str, percents: list[str]) -> None:
        self._xml, self._percents = xml, percents
        self._styles, self._fills = self._children("cellXfs", "xf"), self._children("fills", "fill")
        self._numbers: dict[str, int] = {}

    def marked(self, own: str, like: str, keeps_format: bool) -> str:
        """A cell's `own` style in yellow. What that leaves open is `like` its neighbour's."""
        style = self._style(own if own not in ("", "0") else like)
        number_format = _get(style, "numFmtId") or _GENERAL
        if number_format in (_GENERAL, _TEXT) or own in self._percents or not keeps_format:
            number_format = _get(self._style(like), "numFmtId") or _GENERAL
        # Excel ignores whatever stands in the first two places.
        fill = str(max(2, len(self._fills)))
        return self._added(style, numFmtId=number_format, fillId=fill, applyFill="1")

    def unmarked(self, like: str) -> str:
        """The default style, with the number format of another."""
        return self._added(self._style(""), numFmtId=_get(self._style(like), "numFmtId") or "0")

    def xml(self) -> str:
        xml, yellow = self._xml, [_YELLOW] * max(1, 3 - len(self._fills))
        lists = {"fills": (self._fills, yellow), "cellXfs": (self._styles, list(self._numbers))}
        for name, (old, new) in lists.items() if self._numbers else ():
            found = next(_elements(name).finditer(xml))
            start = _set(_start_tag(found[0]), count=str(len(old) + len(new)))
            added = _prefixed("".join(new) + f"</{name}>", start)
            xml = "".join([xml[: found.start()], start, *old, added, xml[found.end() :]])
        return xml

    def _children(self, parent: str, name: str) -> list[str]:
        return _elements(name).findall("".join(_elements(parent).findall(self._xml)[:1]))

    def _style(self, number: str) -> str:
        return "".join(self._styles[int(number or 0) :][:1])

    def _added(self, style: str, **changes: str) -> str:
        if not (style and self._fills):  # The workbook has no styles.
            return ""
        style = _set(style, applyNumberFormat="1", **changes)
        return str(self._numbers.setdefault(style, len(self._styles) + len(self._numbers)))


def _recalculated(book: str) -> str:
    """Excel then calculates the formulas as it opens the copy, which it does not in manual mode."""
    settings = {"fullCalcOnLoad": "1"} | ({"calcMode": "auto"} if _is_manual(book) else {})
    if _elements("calcPr").search(book):
        return _elements("calcPr").sub(lambda found: _set(found[0], **settings), book)
    *_, last = _elements("sheets|functionGroups|externalReferences|definedNames").finditer(book)
    setting = _prefixed('<calcPr fullCalcOnLoad="1"/>', last[0])  # The schema fixes its place.
    return book[: last.end()] + setting + book[last.end() :]


def _is_manual(book: str) -> bool:
    return any(_get(each, "calcMode") == "manual" for each in _elements("calcPr").findall(book))


def _refreshed(cache: str) -> str:
    """A pivot table of a sheet's cells is made again on opening."""
    if not _elements("worksheetSource").search(cache):
        return cache
    return _elements("pivotCacheDefinition").sub(lambda c: _set(c[0], refreshOnLoad="1"), cache)


def _without_result(cell: str, column: int, line: int) -> str:
    tag = _start_tag(cell)
    bare = _attribute("(?:t|vm)").sub("", tag) + _elements("v|is").sub("", cell[len(tag) :])
    return _set(bare, r=_place(column, line))


def _cell(column: int, line: int, style: str, value: str | float) -> str:
    start = f'<c r="{_place(column, line)}"' + (f' s="{style}"' if style else "")
    if not isinstance(value, str):
        return f"{start}><v>{repr(value).removesuffix('.0')}</v></c>"
    return f'{start} t="inlineStr"><is><t xml:space="preserve">{_text(value)}</t></is></c>'


def _text(value: str) -> str:
    return escape(re.sub(r"_(?=x[0-9A-Fa-f]{4}_)|[\0-\x08\v-\x1f\ufffe\uffff]", _coded, value))


def _coded(character: re.Match[str]) -> str:
    return f"_x{ord(character[0]):04X}_"


def _copied(example: str, column: int, line: int, style: str) -> str:
    """The example's value in its own type, without any formula."""
    kind = _get(example, "t") or "n"
    if kind == "str":
        kind, content = "inlineStr", f'<is><t xml:space="preserve">{_value(example)}</t></is>'
    else:
        content = _elements("is" if kind == "inlineStr" else "v").findall(example)[0]
    styled = f' s="{style}"' if style else ""
    return f'<c r="{_place(column, line)}"{styled} t="{kind}">{content}</c>'


def _value(cell: str) -> str:
    return re.sub("<[^>]*>", "", "".join(_elements("v").findall(cell)))


@cache
def _column_number(letters: str) -> int:
    return sum(26**i * (ord(letter) - 64) for i, letter in enumerate(letters.upper()[::-1])) - 1


def _place(column: int, line: int) -> str:
    return f"{xl_col_to_name(column)}{line}"


@cache
def _elements(names: str) -> re.Pattern[str]:
    """Matches a whole element with one of these names, under any namespace prefix."""
    name = rf"(?:\w+:)?(?:{names})"
    return re.compile(rf"<{name}(?=[\s/>])[^>]*+(?:(?<=/)>|>(?:[^<]++|<(?!/{name}>))*+</{name}>)")


def _start_tag(element: str) -> str:
    return element[: element.find(">") + 1]


def _get(element: str, name: str) -> str:
    found = _attribute(name).search(element, 0, element.find(">"))
    return found[1] if found else ""


def _set(element: str, **attributes: str) -> str:
    tag = old = _start_tag(element)
    for name, value in attributes.items():
        tag = re.sub(r"\s*(?=/?>$)", f' {name}="{value}"', _attribute(name).sub("", tag), count=1)
    return tag + element[len(old) :]


@cache
def _attribute(name: str) -> re.Pattern[str]:
    return re.compile(rf"""\s{name}\s*=\s*["']([^"']*)["']""")


def _prefixed(xml: str, like: str) -> str:
    """With the namespace prefix of the element `like`, as .NET writes <x:row>."""
    prefix = re.match(r"<(\w+:)", like)
    return re.sub(r"<(/?)(?=\w+[\s/>])", rf"<\g<1>{prefix[1]}", xml) if prefix else xml
