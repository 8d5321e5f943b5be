"""Read the formulas, names and tables of an xlsx or ods workbook. calamine gives only values."""

import io
import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import is_zipfile

from densa.errors import DensaError
from densa.io.formulas import Area, Formula, Formulas, area_of
from densa.io.raw_table import ByteSource
from densa.io.workbook_parts import Book, Place, ods_cells, ods_count, xlsx_cells

_HAS_FORMULA = re.compile(rb"[<:]f[\s/>]")
_UNKNOWN = "INDIRECT()"  # stands for a formula whose text the file does not give
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_CORNER = r"\$?('(?:[^']|'')*'|[^.:'\]]*)\.([$\w]+)"
_ODS_REFERENCE = re.compile(rf'"[^"]*"|\[{_ODS_CORNER}(?::{_ODS_CORNER})?]')


def calculated_columns(
    source: ByteSource,
    sheet: str,
    left: int,
    lines: Iterable[int],
    compiled: Iterable[Place],
    position: int,
) -> dict[int, bool]:
    """The positions of the columns whose formulas read the one at `position`, each with whether
    that is certain. The table starts in column `left`, and has its rows of data on `lines`.

    The `compiled` formulas of xls and xlsb cannot be followed.
    """
    formulas, sheet = read_formulas(source, sheet), sheet.casefold()
    rows = {int(line) - 1 for line in lines}
    found = {column - left: False for row, column in compiled if row in rows}
    for is_certain in (False, True) if formulas.formulas else ():
        for formula in formulas.dependents([(sheet, r, left + position) for r in rows], is_certain):
            for own, row, column in formula.area.cells():
                if own == sheet and row in rows and column != left + position:
                    found[column - left] = is_certain
        if not found:
            break
    return found


def read_formulas(source: ByteSource, needed_in: str | None = None) -> Formulas:
    """None are read from xls or xlsb, nor if the sheet `needed_in` has none."""
    if not is_zipfile(stream := io.BytesIO(source.read())):
        return Formulas()
    try:
        with Book(stream) as book:
            if book.main.lower().endswith(".xml"):
                path = book.sheets.get((needed_in or "").casefold())
                if path is None or _HAS_FORMULA.search(book.read(path)):
                    return _xlsx_formulas(book)
            elif "content.xml" in book.namelist() and b"formula=" in book.read("content.xml"):
                return _ods_formulas(book.read("content.xml"))
    except (ParseError, KeyError, ValueError):
        raise DensaError(
            f"{source.name} is a damaged workbook. Save it again in a spreadsheet program."
        ) from None
    return Formulas()


def _xlsx_formulas(book: Book) -> Formulas:
    found = Formulas(list(book.sheets))
    for name in book.find(book.main, "definedNames/*"):
        scope = dict(enumerate(book.sheets)).get(int(name.get("localSheetId", -1)), "")
        found.names[scope, name.attrib["name"].casefold()] = name.text or "", (0, 0)
    for sheet, path in book.sheets.items():
        if path and _HAS_FORMULA.search(xml := book.read(path)):
            found.formulas += _cell_formulas(sheet, xml)
        for part in book.linked(path, "table").values():
            table, columns = fromstring(book.read(part)).attrib, book.find(part, "tableColumns/*")
            names = [unescaped(column.attrib["name"]).casefold() for column in columns]
            found.tables[table["displayName"].casefold()] = area_of(sheet, table["ref"]), names
        for part in book.linked(path, "pivotTable").values():
            found.formulas += _pivot_table(book, part, sheet)
    return found


def _cell_formulas(sheet: str, xml: bytes) -> Iterator[Formula]:
    shared: dict[str | None, tuple[str, Place]] = {}
    for place, cell in xlsx_cells(xml):
        if not len(cell) or (formula := cell.find("{*}f")) is None:
            continue
        kind, own = formula.get("t"), (formula.text or _UNKNOWN, place)
        if kind == "shared" and formula.text:
            shared[formula.get("si")] = own
        elif kind == "shared":
            own = shared.get(formula.get("si"), own)
        if kind in ("array", "dataTable") and (spill := formula.get("ref")):
            yield Formula(area_of(sheet, spill), *own)
        elif formula.text or kind:
            yield Formula(Area(sheet, *place, *place), *own)


def _pivot_table(book: Book, part: str, sheet: str) -> Iterator[Formula]:
    """As a formula that reads the pivot table's source."""
    for cache in book.linked(part, "pivotCacheDefinition").values():
        for source in book.find(cache, ".//worksheetSource"):
            owner = source.get("sheet", sheet).replace("'", "''")
            text = source.get("name") or f"'{owner}'!{source.get('ref')}"
            for location in book.find(part, "location"):
                area = area_of(sheet, location.attrib["ref"])
                yield Formula(area, text, (area.top, area.left), is_pivot=True)


def unescaped(name: str) -> str:
    return re.sub(r"_x([0-9a-fA-F]{4})_", lambda code: chr(int(code[1], 16)), name)


def _ods_formulas(xml: bytes) -> Formulas:
    content = fromstring(xml)
    found = Formulas([x.get(f"{_ODS}name", "").casefold() for x in content.iter(f"{_ODS}table")])
    for scope in content.iterfind(".//{*}named-expressions/.."):
        for name in scope.iterfind("{*}named-expressions/*"):
            text = name.get(f"{_ODS}expression") or f"[{name.get(f'{_ODS}cell-range-address')}]"
            base = name.get(f"{_ODS}base-cell-address", "A1").rpartition(".")[2]
            key = scope.get(f"{_ODS}name", "").casefold(), name.attrib[f"{_ODS}name"].casefold()
            found.names[key] = _in_excel_syntax(text), area_of("", base)[1:3]
    for (sheet, top, left, bottom, right), cell in ods_cells(xml, "formula"):
        bottom = max(bottom, top + ods_count(cell, "matrix-rows-spanned") - 1)
        right = max(right, left + ods_count(cell, "matrix-columns-spanned") - 1)
        text = _in_excel_syntax(cell.get("formula", ""))
        found.formulas.append(Formula(Area(sheet, top, left, bottom, right), text, (top, left)))
    return found


def _in_excel_syntax(formula: str) -> str:
    """of:=SUM([$Homes.B2:.B9]) is SUM(Homes!B2:B9)."""

    def reference(found: re.Match[str]) -> str:
        sheet, first, last_sheet, last = found.groups()
        if last_sheet and last_sheet != sheet:
            sheet = "'" + ":".join(own.strip("'") for own in (sheet, last_sheet)) + "'"
        return f"{sheet and sheet + '!'}{first}:{last or first}" if first else found[0]

    return _ODS_REFERENCE.sub(reference, re.sub(r"^(?:\w+:)?=", "", formula))
