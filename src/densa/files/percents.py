"""Which cells of an xlsx sheet are shown as percentages. Calamine gives only their values."""

import re
from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element, ParseError, fromstring
from zipfile import BadZipFile, ZipFile

from xlsxwriter.utility import xl_cell_to_rowcol

_BUILT_IN = {"9": "0%", "10": "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')  # a sign in one of these scales nothing
_CELL = r"""<(?:\w+:)?c(?=[^>]*\ss=["'](?:{})["'])(?:[^>]*\sr=["'](\w+))?"""


def percent_cells(stream: BinaryIO, sheet: str) -> list[tuple[int, int]] | None:
    """Rows and columns from 0, or None if the workbook does not say, as xls and ods do not."""
    try:
        with ZipFile(stream) as book:
            path, styles = _sheet_path(book, sheet), _percent_styles(book)
            places = list(_places(book, path, styles)) if styles else []
    except (BadZipFile, KeyError, ParseError):
        return None
    return [xl_cell_to_rowcol(place) for place in places] if all(places) else None


def _percent_styles(book: ZipFile) -> list[str]:
    if "xl/styles.xml" not in book.namelist():
        return []
    styles = fromstring(book.read("xl/styles.xml"))
    own = {f.get("numFmtId"): f.get("formatCode", "") for f in styles.iterfind("{*}numFmts/*")}
    codes = [
        (_BUILT_IN | own).get(xf.get("numFmtId"), "") for xf in styles.iterfind("{*}cellXfs/*")
    ]
    return [str(style) for style, code in enumerate(codes) if "%" in _LITERAL.sub("", code)]


def _sheet_path(book: ZipFile, name: str) -> str:
    sheets = fromstring(book.read("xl/workbook.xml")).iterfind("{*}sheets/*")
    link = {sheet.get("name"): _link(sheet) for sheet in sheets}[name]
    links = fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
    return "xl/" + target.removeprefix("/").removeprefix("xl/")


def _link(sheet: Element) -> str:
    return {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]


def _places(book: ZipFile, path: str, styles: list[str]) -> Iterator[str]:
    """By a pattern, as parsing the XML would take several times as long as calamine does."""
    pattern, rest = re.compile(_CELL.format("|".join(styles))), ""
    with book.open(path) as stream:
        while chunk := stream.read(1 << 22):
            tags, _, rest = (rest + chunk.decode("latin-1")).rpartition(">")
            yield from pattern.findall(tags)
