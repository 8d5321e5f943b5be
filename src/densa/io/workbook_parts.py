"""What calamine does not tell of a workbook: whether it is whole, and how its cells are shown."""

import io
import posixpath
import re
import struct
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from string import digits
from typing import BinaryIO, NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse
from xml.parsers import expat
from zipfile import ZipFile

from olefile import OleFileIO
from python_calamine import PasswordError
from xlsxwriter.utility import xl_cell_to_rowcol

from densa.io.formulas import Area

_BUILT_IN_FORMATS = {9: "0%", 10: "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')  # a % in one of these scales nothing
_STYLED_CELL = r"""<(?:\w+:)?c(?=[^>]*\ss=["'](?:{})["'])(?:[^>]*\sr=["'](\w+))?"""
# A formula with no result, or with the 0 that some programs write in its place.
_BARE_FORMULA = (
    r"""<(?:\w+:)?c\s(?![^>]*\bt=["']str)[^>]*?\br=["'](\w+)[^>]*>\s*<(?:\w+:)?f\b[^>]*>"""
    r"(?:[^<]*</(?:\w+:)?f>)?\s*(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v>{}</(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
)
# Types of record, by their names in Microsoft's specifications MS-XLS and MS-XLSB.
_BOF, _EOF, _BOUND_SHEET, _FORMAT, _XF, _MUL_RK = 0x809, 0x0A, 0x85, 0x41E, 0xE0, 0xBD
_NUMBER_RK_FORMULA = (0x203, 0x27E, 0x06)
_BRT_ROW_HDR, _BRT_FMT, _BRT_XF, _BRT_BUNDLE_SH, _BRT_BEGIN_CELL_XFS = 0, 44, 47, 156, 617
_BRT_RK_REAL_FORMULA = (2, 5, 9)
_FORMULA, _BRT_FORMULAS = 0x06, range(8, 12)

Place = tuple[int, int]  # a cell's row and column, from 0
Records = Iterator[tuple[int, bytes]]


class Marks(NamedTuple):
    percents: Sequence[Place]  # the cells shown as percentages
    uncalculated: Sequence[Place] = ()  # formulas with no result
    merged: Sequence[tuple[Place, Place]] = ()  # first and last cells; calamine knows Excel's
    compiled: Sequence[Place] = ()  # formulas of xls and xlsb, which are not stored as text


class Book(ZipFile):
    """The archive of an xlsx, xlsb or ods workbook."""

    @cached_property
    def _names(self) -> dict[str, str]:
        return {name.replace("\\", "/").lower(): name for name in self.namelist()}

    def part(self, path: str) -> str:
        """The name of a part as it is stored, which may differ in case and slashes; or ""."""
        return self._names.get(path.lower(), "")

    def find(self, part: str, pattern: str) -> list[Element]:
        """The matching elements, in any namespace. An absent part has none."""
        return fromstring(self.read(part)).findall(pattern, {"": "*"}) if part else []

    def linked(self, source: str, kind: str = "") -> dict[str, str]:
        """The parts to which `source` has a link, of any or of one `kind`, by the links' ids."""
        (folder, name), parts = posixpath.split(source.replace("\\", "/")), {}
        for each in self.find(self.part(posixpath.join(folder, "_rels", f"{name}.rels")), "*"):
            if kind in ("", posixpath.basename(each.get("Type", ""))):
                path = posixpath.normpath(posixpath.join(folder, target := each.attrib["Target"]))
                if part := self.part(path.lstrip("/")) or self.part(target):
                    parts[each.attrib["Id"]] = part
        return parts

    @cached_property
    def main(self) -> str:
        return [*self.linked("", "officeDocument").values(), self.part("xl/workbook.xml")][0]

    @cached_property
    def sheets(self) -> dict[str, str]:
        """The path of each sheet of an xlsx workbook, by its case-folded name."""
        links = self.linked(self.main)
        return {
            sheet.attrib["name"].casefold(): links.get(value, "")
            for sheet in self.find(self.main, "sheets/*")
            for key, value in sheet.items()
            if key.rpartition("}")[2] == "id"
        }

    def percent_styles(self) -> list[str]:
        path = [*self.linked(self.main, "styles").values(), self.part("xl/styles.xml")][0]
        codes = self.find(path, "numFmts/*")
        formats = {int(x.get("numFmtId") or 0): x.get("formatCode", "") for x in codes}
        styles = [int(style.get("numFmtId") or 0) for style in self.find(path, "cellXfs/*")]
        return list(map(str, sorted(_percent_styles(formats, styles))))


def whole_format(stream: BinaryIO) -> str:
    """xlsx, xlsb, ods or xls. calamine checks no checksum, and passes over zeroed records."""
    if stream.read(2) != b"PK":
        for _ in _xls_records(_xls_stream(stream)):
            pass
        return "xls"
    with ZipFile(stream) as book:
        if part := book.testzip():
            raise ValueError(f"{part} fails its checksum")
        names = book.namelist()
    return "ods" if "content.xml" in names else "xlsb" if "xl/workbook.bin" in names else "xlsx"


def sheet_marks(stream: BinaryIO, form: str, name: str, position: int) -> Marks:
    """Of the sheet that has this name, and this position from 0."""
    if form == "xls":
        return _xls_marks(_xls_stream(stream), position)
    with Book(stream) as book:
        if form == "ods":
            return _ods_marks(book.read("content.xml"), name)
        return _xlsb_marks(book, name) if form == "xlsb" else _xlsx_marks(book, name)


def _percent_styles(formats: dict[int, str], styles: Sequence[int]) -> set[int]:
    """The positions in `styles`, which are numbers of formats, that show a percentage."""
    codes = [(_BUILT_IN_FORMATS | formats).get(number, "") for number in styles]
    return {style for style, code in enumerate(codes) if "%" in _LITERAL.sub("", code)}


def _xlsx_marks(book: Book, name: str) -> Marks:
    """By patterns, as parsing the XML would take several times as long as calamine does."""
    styles, xml = book.percent_styles(), book.read(book.sheets[name.casefold()])
    text, zero = xml.decode("latin-1"), "0?" if b"fullCalcOnLoad" in book.read(book.main) else ""
    percents = re.findall(_STYLED_CELL.format("|".join(styles)), text) if styles else []
    formulas = re.findall(_BARE_FORMULA.format(zero), text) if "f>" in text else []
    if all(percents):
        places = list(map(xl_cell_to_rowcol, percents))
    else:
        places = [place for place, cell in xlsx_cells(xml) if cell.get("s") in styles]
    return Marks(places, list(map(xl_cell_to_rowcol, formulas)))


def xlsx_cells(sheet: bytes) -> Iterator[tuple[Place, Element]]:
    """A row or a cell that does not state its place follows the one before."""
    row = -1
    for _, element in iterparse(io.BytesIO(sheet)):
        if element.tag.rpartition("}")[2] == "row":
            row = int(float(element.get("r", row + 2))) - 1
            yield from (((row, column), cell) for column, cell in row_cells(element))
            element.clear()


def row_cells(row: Element) -> Iterator[tuple[int, Element]]:
    column = -1
    for cell in row:
        column = _column_number(at.rstrip(digits)) if (at := cell.get("r")) else column + 1
        yield column, cell


@cache
def _column_number(letters: str) -> int:
    return int(xl_cell_to_rowcol(f"{letters.upper()}1")[1])


def ods_cells(content: bytes, *wanted: str) -> list[tuple[Area, dict[str, str]]]:
    """The area and attributes, without prefixes, of each cell with a wanted attribute or value."""
    cells, sheet, rows, columns = [], "", range(0), range(0)

    def enter(tag: str, given: dict[str, str]) -> None:
        nonlocal sheet, rows, columns
        tag = tag.rpartition(":")[2]
        given = {name.rpartition(":")[2]: value for name, value in given.items()}
        if tag == "table":
            sheet, rows = given.get("name", "").casefold(), range(0)
        elif tag == "table-row":
            rows = range(rows.stop, rows.stop + ods_count(given, "rows-repeated"))
            columns = range(0)
        elif tag in ("table-cell", "covered-table-cell"):
            columns = range(columns.stop, columns.stop + ods_count(given, "columns-repeated"))
            if not {*given, *given.values()}.isdisjoint(wanted):
                cells.append((Area(sheet, rows[0], columns[0], rows[-1], columns[-1]), given))

    if any(word.encode() in content for word in wanted):
        parser = expat.ParserCreate()
        parser.StartElementHandler = enter
        parser.Parse(content, True)
    return cells


def ods_count(attributes: dict[str, str], what: str) -> int:
    return int(attributes.get(f"number-{what}", 1))


def _ods_marks(content: bytes, name: str) -> Marks:
    percents, merged = [], []
    for area, cell in ods_cells(content, "percentage", "number-rows-spanned"):
        if area.sheet != name.casefold():
            continue
        if cell.get("value-type") == "percentage" and "value" in cell:
            percents += [(row, column) for _, row, column in area.cells()]
        if (height := ods_count(cell, "rows-spanned")) > 1:
            end = area.top + height - 1, area.left + ods_count(cell, "columns-spanned") - 1
            merged.append(((area.top, area.left), end))
    return Marks(percents, merged=merged)


def _xls_stream(stream: BinaryIO) -> bytes:
    with OleFileIO(stream) as container:
        if container.exists("EncryptedPackage"):
            raise PasswordError
        name = "Workbook" if container.exists("Workbook") else "Book"
        return bytes(container.openstream(name).read())


def _xls_records(data: bytes, start: int | None = None) -> Records:
    """Those of the sheet at `start`, without the charts in it; or else those of the whole book."""
    at, depth = start or 0, 0
    while depth or at == start or (start is None and _integer(data[at : at + 2]) == _BOF):
        kind, size = struct.unpack_from("<HH", data, at)
        if kind == size == 0:
            raise ValueError("it has zero bytes in place of cells")
        depth += (kind == _BOF) - (kind == _EOF)
        if depth == 1:
            yield kind, data[at + 4 : at + 4 + size]
        at += 4 + size


def _xls_marks(data: bytes, position: int) -> Marks:
    formats, styles, sheets, shown, compiled = {}, [], [], [], []
    is_biff8 = data[4:6] == b"\0\x06"  # Excel 97 and later
    for kind, record in _xls_records(data, 0):
        if kind == _BOUND_SHEET:
            sheets.append(_integer(record[:4]))
        elif kind == _XF:
            styles.append(_integer(record[2:4]))
        elif kind == _FORMAT:
            encoding = "utf-16-le" if is_biff8 and _integer(record[4:5]) & 1 else "latin-1"
            code = record[5 if is_biff8 else 3 :]
            formats[_integer(record[:2])] = code.decode(encoding, "replace")
    percents = _percent_styles(formats, styles)
    for kind, record in _xls_records(data, sheets[position]):
        if kind == _MUL_RK or kind in _NUMBER_RK_FORMULA:
            row, first = struct.unpack_from("<HH", record)
            compiled += [(row, first)] * (kind == _FORMULA)
            starts = range(4, len(record) - 2, 6) if kind == _MUL_RK else [4]
            for column, at in enumerate(starts, first):
                if _integer(record[at : at + 2]) in percents:
                    shown.append((row, column))
    return Marks(shown, compiled=compiled)


def _xlsb_records(book: Book, path: str) -> Records:
    """Each starts with its type and its size, at 7 bits a byte."""
    data, at = book.read(path) if path else b"", 0
    while at < len(data):
        head = [0, 0]
        for field in range(2):
            for shift in range(0, 28, 7):
                head[field], at = head[field] | (data[at] & 0x7F) << shift, at + 1
                if data[at - 1] < 0x80:
                    break
        yield head[0], data[at : at + head[1]]
        at += head[1]


def _xlsb_marks(book: Book, name: str) -> Marks:
    styles: list[int] = []
    formats, links, row, shown, compiled = {}, {}, 0, [], []
    for kind, record in _xlsb_records(book, book.part("xl/styles.bin")):
        if kind == _BRT_FMT:
            formats[_integer(record[:2])] = _xlsb_text(record[2:])
        elif kind == _BRT_BEGIN_CELL_XFS:
            styles = []  # The earlier ones are named styles.
        elif kind == _BRT_XF:
            styles.append(_integer(record[2:4]))
    percents = _percent_styles(formats, styles)
    for kind, record in _xlsb_records(book, "xl/workbook.bin"):
        if kind == _BRT_BUNDLE_SH:
            link = _xlsb_text(record[8:])
            links[_xlsb_text(record[12 + 2 * len(link) :])] = link
    for kind, record in _xlsb_records(book, book.linked("xl/workbook.bin")[links[name]]):
        if kind == _BRT_ROW_HDR:
            row = _integer(record[:4])
        elif kind in _BRT_RK_REAL_FORMULA and _integer(record[4:7]) in percents:
            shown.append((row, _integer(record[:4])))
        if kind in _BRT_FORMULAS:
            compiled.append((row, _integer(record[:4])))
    return Marks(shown, compiled=compiled)


def _xlsb_text(record: bytes) -> str:
    return record[4 : 4 + 2 * _integer(record[:4])].decode("utf-16-le", "replace")


def _integer(data: bytes) -> int:
    return int.from_bytes(data, "little")
