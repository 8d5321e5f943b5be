"""Copy an xlsx or xlsm workbook, changing only some cells of one sheet.

The sheet's XML is edited as text. Libraries that load and save a workbook drop its charts, pivot
tables and the results of its formulas.
"""

import io
import re
from collections.abc import Iterator
from functools import cache
from html import escape, unescape
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

import numpy as np
from xlsxwriter.utility import xl_col_to_name

from densa.errors import DensaError
from densa.findings import warn
from densa.io.edits import MARK, Edits, FileCopy
from densa.io.raw_table import ByteSource
from densa.io.workbook import SheetOrigin, percent_styles, sheet_path
from densa.io.writing import SHEET_COLUMNS

_BOOK, _STYLES = "xl/workbook.xml", "xl/styles.xml"
_YELLOW = '<fill><patternFill patternType="solid"><fgColor rgb="FFFFF2CC"/></patternFill></fill>'
_GENERAL, _TEXT = "0", "49"  # number formats
_MOST_ADDED, _WIDEST = 8, 60
# In a formula: text in quotes and other sheets' cells, which are passed over, and then ranges.
_ELSEWHERE = re.compile(r'"[^"]*"|![$\w]+(?::[$\w]+)?')
_RANGE = re.compile(r"(?<![\w.])([A-Z]{1,3})(\d*)(?::([A-Z]{1,3})(\d*))?(?![\w.(])")

Cells = dict[int, str]  # a row's elements, by column from 0
Box = tuple[int, int, int, int]  # first and last column from 0, first and last row from 1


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
    def __init__(self, origin: SheetOrigin, lines: np.ndarray, position: int) -> None:
        self._origin, self._lines, self._column = origin, lines, origin.left + position
        self._book = ZipFile(io.BytesIO(origin.source.read()))
        self._path = sheet_path(self._book, origin.sheet)
        self._xml = self._part(self._path)
        self._rows = dict(_numbered_rows(self._xml))
        merged = _elements("mergeCell").findall(self._xml)
        self._merged = [box for each in merged for box in _boxes(_get(each, "ref"))]
        self._formulas: dict[int, set[str]] = {}  # of the rows of data, by column
        top = origin.header_line or lines[0]
        # The first column to the right of everything.
        self._free = max((box[1] + 1 for box in self._merged if box[3] >= top), default=0)
        data_lines = set(lines.tolist())
        for line in self._rows:
            for column, cell in self._cells(line).items():
                if column >= self._free and _elements("v|is|f").search(cell):
                    self._free = column + 1
                if line in data_lines and (formula := _elements("f").search(cell)):
                    self._formulas.setdefault(column, set()).add(formula[0])

    def check(self) -> None:
        """Say beforehand what a copy cannot do."""
        name = self._origin.source.name
        if self._free + _MOST_ADDED > SHEET_COLUMNS:
            raise DensaError(f"{name} has no room for more columns. Write .csv or .parquet.")
        if any(part.startswith("_xmlsignatures/") for part in self._book.namelist()):
            warn(
                "signature",
                f"the digital signature of {name} will not hold for a copy that differs from it.",
            )
        if _elements("autoFilter|tablePart").search(self._xml):
            warn(
                "outside_filter",
                f"the new columns will lie outside the filter or table in {name}. "
                "Extend it over them before you sort.",
            )

    def fixed_rows(self, rows: np.ndarray) -> np.ndarray:
        """Formulas, the ranges that they spill over, and cells that are merged into another."""
        lines, column = self._lines[rows], self._column
        cells = (self._cells(line).get(column, "") for line in lines.tolist())
        fixed = np.array([bool(_elements("f").search(cell)) for cell in cells], bool)
        arrays = [f for own in self._formulas.values() for f in own if _get(f, "t") == "array"]
        spills = [box for formula in arrays for box in _boxes(_get(formula, "ref"))]
        for left, right, top, bottom in spills + self._merged:
            if left <= column <= right:
                fixed |= (lines >= top + (left == column)) & (lines <= bottom)
        return fixed

    def derived_columns(self) -> set[int]:
        inputs = {column: self._inputs(formulas) for column, formulas in self._formulas.items()}
        derived = {self._column}
        while more := {c for c in inputs.keys() - derived if inputs[c] & derived}:
            derived |= more
        return {column - self._origin.left for column in derived - {self._column}}

    def write(self, edits: Edits, stream: BinaryIO) -> None:
        names = self._book.namelist()
        styles = _Styles(
            self._part(_STYLES) if _STYLES in names else "", percent_styles(self._book)
        )
        changes = dict(self._filled_rows(edits, styles))
        if line := self._origin.header_line:
            cells = self._cells(line)
            style = _get(cells.get(self._column) or next(iter(cells.values()), ""), "s")
            changes[line] = {
                column: _cell(column, line, style, name)
                for column, name in enumerate(edits.added.columns, self._free)
            }
        sheet = self._with_room(self._with_cells(changes), edits)
        parts = {self._path: sheet, _STYLES: styles.xml(), _BOOK: _recalculated(self._part(_BOOK))}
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

    def _cells(self, line: int) -> Cells:
        cells, column = {}, -1
        for cell in _elements("c").findall(self._rows[line][0]) if line in self._rows else ():
            place = _get(cell, "r")
            column = _column_number(place.rstrip("0123456789")) if place else column + 1
            cells[column] = cell
        return cells

    def _inputs(self, formulas: set[str]) -> set[int]:
        """The columns whose rows of data these formulas read."""
        texts = (unescape(re.sub("<[^>]*>", "", formula)) for formula in formulas)
        text = _ELSEWHERE.sub("", " ".join(texts))
        spans = {
            (left, right)
            for left, right, top, bottom in _boxes(re.sub(r"\[[^][]*]", "", text))
            if top <= self._lines[-1] and bottom >= self._lines[0]
        }
        # A table's own formulas give columns by name.
        named = {name.strip("@ ") for name in re.findall(r"\[([^][]*)]", text)}
        header = enumerate(self._origin.names, self._origin.left)
        columns = {column for column, name in header if name in named}
        return columns.union(*(range(left, right + 1) for left, right in spans))

    def _filled_rows(self, edits: Edits, styles: "_Styles") -> Iterator[tuple[int, Cells]]:
        column = self._column
        for i, new in enumerate(edits.added.iter_rows(named=True)):
            line = int(self._lines[edits.rows[i]])
            example = self._stored_cell(int(self._lines[edits.examples[i]]))
            own, like = _get(self._cells(line).get(column, ""), "s"), _get(example, "s")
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
        tops = (t for left, _, t, end in self._merged if left == self._column and t <= line <= end)
        return self._cells(next(tops, line))[self._column]

    def _with_cells(self, changes: dict[int, Cells]) -> str:
        pieces, done = [], 0
        for line in sorted(changes):
            row = self._rows[line]
            tag = _start_tag(row[0])
            new = {column: _prefixed(cell, tag) for column, cell in changes[line].items()}
            old = {
                column: cell if _get(cell, "r") else _set(cell, r=_place(column, line))
                for column, cell in self._cells(line).items()
            }
            cells = "".join(cell for _, cell in sorted((old | new).items()))
            start = re.sub(r"""\sspans=["'][^"']*.|/(?=>$)""", "", tag)
            pieces += [self._xml[done : row.start()], start, cells, _prefixed("</row>", tag)]
            done = row.end()
        return "".join([*pieces, self._xml[done:]])

    def _with_room(self, xml: str, edits: Edits) -> str:
        """With the new columns inside the sheet's stated size, visible, and wide enough."""
        first, last = self._free + 1, self._free + edits.added.width  # from 1, as in <col>

        def widened(dimension: re.Match[str]) -> str:
            corner = _get(dimension[0], "ref").partition(":")[0]
            right = max(last - 1, *(box[1] for box in _boxes(_get(dimension[0], "ref"))), 0)
            return _set(dimension[0], ref=f"{corner}:{_place(right, max(self._rows))}")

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
    """Formulas keep their old results, so a spreadsheet must calculate them as it opens."""
    if _elements("calcPr").search(book):
        return _elements("calcPr").sub(lambda found: _set(found[0], fullCalcOnLoad="1"), book)
    *_, last = _elements("sheets|functionGroups|externalReferences|definedNames").finditer(book)
    setting = _prefixed('<calcPr fullCalcOnLoad="1"/>', last[0])  # The schema fixes its place.
    return book[: last.end()] + setting + book[last.end() :]


def _cell(column: int, line: int, style: str, value: str | float) -> str:
    start = f'<c r="{_place(column, line)}"' + (f' s="{style}"' if style else "")
    if not isinstance(value, str):
        return f"{start}><v>{repr(value).removesuffix('.0')}</v></c>"
    text = re.sub(r"_(?=x[0-9A-Fa-f]{4}_)|[\0-\x08\v-\x1f\ufffe\uffff]", _coded, value)
    return f'{start} t="inlineStr"><is><t xml:space="preserve">{escape(text)}</t></is></c>'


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


def _numbered_rows(xml: str) -> Iterator[tuple[int, re.Match[str]]]:
    line = 0
    for row in _elements("row").finditer(xml, *next(_elements("sheetData").finditer(xml)).span()):
        line = int(_get(row[0], "r") or line + 1)
        yield line, row


def _boxes(text: str) -> Iterator[Box]:
    """The cells and ranges that a text names, such as B2, $B$2:D9 and B:D."""
    for left, top, right, bottom in _RANGE.findall(text.replace("$", "")):
        if top or right:
            columns = _column_number(left), _column_number(right or left)
            yield *columns, int(top or 1), int(bottom or top or 2**20)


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
