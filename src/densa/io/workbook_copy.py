"""Copy an xlsx or xlsm workbook, changing only some cells of one sheet.

Its XML is edited directly. Libraries that load and save a workbook drop its charts, pivot tables
and the results of its formulas.
"""

import io
import re
from collections import defaultdict
from copy import deepcopy
from typing import BinaryIO
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, tostring
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

import numpy as np
from xlsxwriter.utility import xl_col_to_name, xl_range

from densa.errors import DensaError
from densa.findings import note, warn
from densa.io.edits import MARK, Edits
from densa.io.formula_files import read_formulas, unescaped
from densa.io.formulas import COLUMNS, Area, Cell, area_of
from densa.io.raw_table import ByteSource
from densa.io.workbook import SheetOrigin
from densa.io.workbook_parts import Book, row_cells

_BOOK, _STYLES, _TYPES = "xl/workbook.xml", "xl/styles.xml", "[Content_Types].xml"
_YELLOW = '<fill><patternFill patternType="solid"><fgColor rgb="FFFFF2CC"/></patternFill></fill>'
_DATA = re.compile(rb"(?s)<(?:\w+:)?sheetData\b[^>]*>(.*)</(?:\w+:)?sheetData>")
_ROW = re.compile(rb"""(?s)<(?:\w+:)?row\b(?:[^>]*?\sr=["'](\d+))?[^>]*?(?:/>|>.*?[/:]row>)""")
_BEFORE_CALCULATION = ("sheets", "functionGroups", "externalReferences", "definedNames")
_GENERAL, _TEXT = "0", "49"  # number formats
_TO_CODE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)|[\0-\x08\v-\x1f\ufffe\uffff]")
_LAST_COLUMN = re.compile(r"(?<=:\$)[A-Z]+(?=[$\d]*$)")  # of a range such as $A$1:$D$9
_MOST_ADDED, _WIDEST = 8, 60
_UNREADABLE = (
    "the workbook is not stored as sound XML in UTF-8, so it cannot be copied. "
    "Save it again in a spreadsheet program."
)
_BLANK = Element("c")

Cells = dict[int, Element]  # a row's elements, by column from 0


def editable_suffix(source: ByteSource) -> str | None:
    """The extension that a copy of this workbook needs. None for xls, xlsb and ods."""
    book = Book(stream) if is_zipfile(stream := io.BytesIO(source.read())) else None
    if not book or not {_BOOK, _TYPES} <= set(book.namelist()):
        return None
    types = book.read(_TYPES)
    is_template, has_macros = b"template.main" in types, b"sheet.macroEnabled.main" in types
    return None if is_template else ".xlsm" if has_macros else ".xlsx"


class WorkbookCopy:
    """Lines count from 1, as in the sheet; the rows of an `Area` count from 0."""

    def __init__(self, origin: SheetOrigin, lines: np.ndarray, position: int) -> None:
        self._origin, self._lines, self._column = origin, lines, origin.left + position
        self._name, self._book = origin.sheet.casefold(), Book(io.BytesIO(origin.source.read()))
        self._paths, self._formulas = self._book.sheets, read_formulas(origin.source)
        # By path, the parts that are written anew.
        self._sheets: dict[str, _Sheet] = {}
        self._trees = {_BOOK: _parsed(self._book.read(_BOOK))}
        self._sheet = sheet = self._open_sheet(self._name)
        self._merged = list(map(self._area, sheet.root.iter("mergeCell")))
        top = origin.header_line or lines[0]
        # The first column to the right of everything.
        self._free = max((a.right + 1 for a in self._merged if a.bottom + 1 >= top), default=0)
        for line in sheet.rows:
            used = (column + 1 for column, cell in sheet.cells(line).items() if len(cell))
            self._free = max([self._free, *used])
        tables = self._book.linked(self._paths[self._name], "table").values()
        self._tables = {path: _parsed(self._book.read(path)) for path in tables}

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
        if self._formulas.formulas and self._trees[_BOOK].findall("calcPr[@calcMode='manual']"):
            note("calculation", f"{name} is set to manual calculation; its copy will not be.")
        sortable = [*self._sheet.root.findall("autoFilter"), *self._tables.values()]
        if any(self._holds_target(each) and not self._can_extend(each) for each in sortable):
            warn(
                "outside_filter",
                f"the filter or table in {name} cannot be extended over the new columns, so "
                "sorting it will part them from their rows.",
            )

    def fixed_rows(self) -> np.ndarray:
        """Formulas, the ranges that they spill over, and cells that are merged into another."""
        column = self._column
        merged = [a._replace(top=a.top + (a.left == column)) for a in self._merged]
        fixed = {
            row
            for area in [*merged, *(formula.area for formula in self._formulas.formulas)]
            if area.sheet == self._name and area.left <= column <= area.right
            for row in range(area.top, area.bottom + 1)
        }
        return np.flatnonzero(np.isin(self._lines - 1, list(fixed)))

    def write(self, edits: Edits, stream: BinaryIO) -> None:
        names = self._book.namelist()
        self._trees[_STYLES] = _parsed(self._book.read(_STYLES) if _STYLES in names else "<none/>")
        self._fill(edits, _Styles(self._trees[_STYLES], self._book.percent_styles()))
        self._make_room(edits)
        self._extend_filters(edits.added.columns)
        self._recalculate_on_opening()
        parts = {
            path: tostring(root, "UTF-8", xml_declaration=True)
            for path, root in self._trees.items()
        }
        parts |= {path: sheet.xml() for path, sheet in self._sheets.items()}
        # Zipped in memory: an archive that fails to write complains again when it is collected.
        with ZipFile(zipped := io.BytesIO(), "w", ZIP_DEFLATED) as copy:
            for name in dict.fromkeys(names):
                copy.writestr(name, parts.get(name) or self._book.read(name))
        stream.write(zipped.getbuffer())

    def _open_sheet(self, name: str) -> "_Sheet":
        if (path := self._paths[name]) not in self._sheets:
            self._sheets[path] = _Sheet(self._book.read(path))
        return self._sheets[path]

    def _area(self, element: Element) -> Area:
        return area_of(self._name, element.get("ref", ""))

    def _fill(self, edits: Edits, styles: "_Styles") -> None:
        changed: list[Cell] = []

        def put(line: int, cells: Cells) -> None:
            self._sheet.put(line, cells)
            changed.extend((self._name, line - 1, column) for column in cells)

        for i, line in enumerate(self._lines[edits.rows].tolist()):
            put(line, self._filled_cells(line, edits, i, styles))
        if line := self._origin.header_line:
            cells = self._sheet.cells(line)
            style = cells.get(self._column, next(iter(cells.values()), _BLANK)).get("s", "")
            names = enumerate(edits.added.columns, self._free)
            put(line, {column: _cell(name, style) for column, name in names})
        self._drop_results(changed)

    def _filled_cells(self, line: int, edits: Edits, i: int, styles: "_Styles") -> Cells:
        example = self._stored_cell(int(self._lines[edits.examples[i]]))
        own = self._sheet.cells(line).get(self._column, _BLANK).get("s", "")
        like, scale = example.get("s", ""), None
        if edits.known is not None and example.get("t", "n") == "n":
            # A sheet stores 10% as 0.1, and a duration in days.
            seen = float(example.findtext("v", "")) / edits.known[i] if edits.known[i] else 1.0
            scale = min((abs(seen / each - 1), each) for each in (1, 0.01, 1 / 86_400))[1]

        def amount(value: float) -> str | float:
            return edits.spell(value) if scale is None else float(f"{value * scale:.15g}")

        style = styles.marked(own, like, keeps_format=scale in (1, None))
        if edits.amounts is None:
            cells = {self._column: _copied(example, style)}
        else:
            cells = {self._column: _cell(amount(edits.amounts[i]), style)}
        for at, (name, value) in enumerate(edits.added.row(i, named=True).items(), self._free):
            if name in edits.in_units:
                cells[at] = _cell(amount(value), styles.unmarked(like))
            elif value is not None:
                cells[at] = _cell(MARK if value is True else value, "")
        return cells

    def _stored_cell(self, line: int) -> Element:
        """A cell that is merged down a column is stored in its first row."""
        for _, top, left, bottom, _ in self._merged:
            if left == self._column and top < line <= bottom + 1:
                return self._sheet.cells(top + 1)[left]
        return self._sheet.cells(line)[self._column]

    def _drop_results(self, changed: list[Cell]) -> None:
        """Of the formulas that read a changed cell: LibreOffice calculates only those that have
        none, and a program that reads the file calculates nothing."""
        stale = defaultdict(set)
        for formula in self._formulas.dependents(changed):
            for name, row, column in () if formula.is_pivot else formula.area.cells():
                stale[name, row + 1].add(column)
        for (name, line), columns in stale.items():
            sheet = self._open_sheet(name)
            cells = {at: cell for at, cell in sheet.cells(line).items() if at in columns}
            for cell in cells.values():
                cell[:] = cell.findall("f")
                cell.attrib = {key: x for key, x in cell.items() if key not in ("t", "vm")}
            if cells:
                sheet.put(line, cells)

    def _make_room(self, edits: Edits) -> None:
        """Have the new columns inside the sheet's stated size, visible, and wide enough."""
        root = self._sheet.root
        first, last = self._free + 1, self._free + edits.added.width  # from 1, as in <col>
        for dimension in root.findall("dimension"):
            _, top, left, _, right = self._area(dimension)
            bottom, right = max(self._sheet.rows) - 1, max(right, last - 1)
            dimension.set("ref", xl_range(top, left, bottom, right))
        spans = []
        for old in root.findall("cols/col"):
            low, high = int(old.attrib["min"]), int(old.attrib["max"])
            spans.append((low, min(high, first - 1), old.attrib))
            spans.append((max(low, last + 1), high, old.attrib))
        added = zip(edits.added.columns, *edits.added_text(), strict=True)
        for at, texts in enumerate(added, first):
            width = min(_WIDEST, max(map(len, texts)) + 3)
            spans.append((at, at, {"width": str(width), "customWidth": "1"}))
        root[:] = [child for child in root if child.tag != "cols"]
        root.insert([child.tag for child in root].index("sheetData"), columns := Element("cols"))
        for low, high, attributes in sorted(spans, key=lambda span: span[0]):
            if low <= high:
                SubElement(columns, "col", attributes, min=str(low), max=str(high))

    def _holds_target(self, element: Element) -> bool:
        return self._area(element).holds(self._name, self._lines[0] - 1, self._column)

    def _can_extend(self, element: Element) -> bool:
        """The columns of a query's table are the query's to choose."""
        area = self._area(element)
        is_beside = (area.top + 1, area.right + 1) == (self._origin.header_line, self._free)
        return is_beside and self._holds_target(element) and not element.get("connectionId")

    def _extend_filters(self, names: list[str]) -> None:
        """A filter or a table takes in the new columns, so that they sort with it."""
        last, scope = self._free + len(names) - 1, list(self._paths).index(self._name)
        extended = list(filter(self._can_extend, self._sheet.root.findall("autoFilter")))
        for own in self._trees[_BOOK].iterfind(f"definedNames/*[@localSheetId='{scope}']"):
            if extended and "_FilterDatabase" in own.attrib["name"]:
                own.text = _LAST_COLUMN.sub(xl_col_to_name(last), own.text or "")
        for path, table in self._tables.items():
            if self._can_extend(table):
                self._trees[path], [columns] = table, table.findall("tableColumns")
                extended += [table, *filter(self._can_extend, table.findall("autoFilter"))]
                for i, name in enumerate(names, max(int(own.attrib["id"]) for own in columns) + 1):
                    _append(columns, Element("tableColumn", id=str(i), name=_coded(name)))
        for element in extended:
            _, top, left, bottom, _ = self._area(element)
            element.set("ref", xl_range(top, left, bottom, last))

    def _recalculate_on_opening(self) -> None:
        """The formulas, which Excel leaves in manual mode, and pivot tables of a sheet's cells."""
        book = self._trees[_BOOK]
        if (settings := book.find("calcPr")) is None:  # The schema fixes its place.
            at = max(i for i, child in enumerate(book, 1) if child.tag in _BEFORE_CALCULATION)
            book.insert(at, settings := Element("calcPr"))
        settings.set("fullCalcOnLoad", "1")
        if settings.get("calcMode") == "manual":
            settings.set("calcMode", "auto")
        for path in self._book.linked(_BOOK, "pivotCacheDefinition").values():
            if (cache := _parsed(self._book.read(path))).findall(".//worksheetSource"):
                cache.set("refreshOnLoad", "1")
                self._trees[path] = cache


class _Sheet:
    """The `rows` are kept apart as text, by line: a tree of them all would be many times larger."""

    def __init__(self, xml: bytes) -> None:
        if not (data := _DATA.search(xml)):
            raise DensaError(_UNREADABLE)
        self.root = _parsed(xml[: data.start(1)] + xml[data.end(1) :])
        self.rows: dict[int, bytes] = {}
        line = 0
        for row in _ROW.finditer(xml, *data.span(1)):
            line = int(row[1] or line + 1)
            self.rows[line] = row[0]

    def cells(self, line: int) -> Cells:
        return dict(row_cells(_parsed(self.rows.get(line, "<row/>"))))

    def put(self, line: int, new: Cells) -> None:
        row = _parsed(self.rows[line])
        row[:] = row.findall("c")
        cells = dict(sorted((dict(row_cells(row)) | new).items()))
        for column, cell in cells.items():
            cell.set("r", f"{xl_col_to_name(column)}{line}")
        row[:] = cells.values()
        row.attrib.pop("spans", None)
        self.rows[line] = tostring(row, "utf-8").replace(b"\r", b"&#13;")

    def xml(self) -> bytes:
        data = b"".join([b"<sheetData>", *self.rows.values(), b"</sheetData>"])
        empty: bytes = tostring(self.root, "UTF-8", xml_declaration=True)
        return empty.replace(b"<sheetData />", data, 1)


class _Styles:
    """Adds cell styles to a workbook's own, which keep their numbers."""

    def __init__(self, root: Element, percents: list[str]) -> None:
        self._percents, self._numbers = percents, dict[object, str]()
        self._styles, fills = (next(root.iter(tag), Element(tag)) for tag in ("cellXfs", "fills"))
        self._has_fills = len(fills) > 0
        for _ in range(max(1, 3 - len(fills))):  # Excel ignores what is in the first two places.
            self._yellow = _append(fills, _parsed(_YELLOW))

    def marked(self, own: str, like: str, keeps_format: bool) -> str:
        """A cell's `own` style in yellow. What that leaves open is `like` its neighbour's."""
        style = like if own in ("", "0") else own
        is_open = self._format(style) in (_GENERAL, _TEXT) or own in self._percents
        number_format = self._format(like if is_open or not keeps_format else style)
        return self._added(style, numFmtId=number_format, fillId=self._yellow, applyFill="1")

    def unmarked(self, like: str) -> str:
        """The default style, with the number format of another."""
        return self._added("", numFmtId=self._format(like))

    def _format(self, style: str) -> str:
        is_there = (at := int(style or 0)) < len(self._styles)
        return self._styles[at].get("numFmtId", _GENERAL) if is_there else _GENERAL

    def _added(self, style: str, **changes: str) -> str:
        if not self._has_fills or (at := int(style or 0)) >= len(self._styles):
            return ""  # The workbook has no styles.
        if (key := (at, *changes.values())) not in self._numbers:
            new = deepcopy(self._styles[at])
            new.attrib.update(changes, applyNumberFormat="1")
            self._numbers[key] = _append(self._styles, new)
        return self._numbers[key]


def _cell(value: str | float, style: str) -> Element:
    cell = Element("c", {"s": style} if style else {})
    if isinstance(value, str):
        cell.set("t", "inlineStr")
        SubElement(SubElement(cell, "is"), "t", {"xml:space": "preserve"}).text = _coded(value)
    else:
        SubElement(cell, "v").text = repr(value).removesuffix(".0")
    return cell


def _copied(example: Element, style: str) -> Element:
    """The example's value in its own type, without any formula."""
    if example.get("t") == "str":
        return _cell(unescaped(example.findtext("v", "")), style)
    cell = Element("c", {"s": style} if style else {}, t=example.get("t", "n"))
    cell.extend(example.findall("is") or example.findall("v"))
    return cell


def _coded(text: str) -> str:
    return _TO_CODE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _append(parent: Element, child: Element) -> str:
    """To a list that states its length. Gives the child's number."""
    parent.append(child)
    parent.set("count", str(len(parent)))
    return str(len(parent) - 1)


def _parsed(xml: str | bytes) -> Element:
    """Names keep their prefixes, on which Excel relies and which ElementTree's parser drops.

    Only the root's becomes the default, as .NET writes <x:row> for <row>.
    """
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(xml, True)
    except expat.ExpatError:
        raise DensaError(_UNREADABLE) from None
    root = builder.close()
    if prefix := root.tag.rpartition(":")[0]:
        for element in root.iter():
            element.tag = element.tag.removeprefix(f"{prefix}:")
        if namespace := root.get(f"xmlns:{prefix}"):
            root.set("xmlns", namespace)
    return root
