"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 7 %, (30) and 12 kg."""

import re
from typing import NamedTuple

import polars as pl

_CURRENCY = r"(?:US|R|A|C|NZ|HK)?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|Rs\.?|kr\.?|zł"
_SIGNS = rf"\s*(?:{_CURRENCY}|%)\s*"
_MAY_BE_NUMBER = re.compile(rf"(?:{_CURRENCY}|[\W\d])*+(?:[eE][-+]?\d+)?|[-+]?(?i:inf|infinity)")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?([^\W\d_][^\s\d]{0,11}[23]?|°[CF]?)")


def _grammar(decimal: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return rf"^[-+]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?$"


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


class Marks(NamedTuple):
    """What a column's cells show of its decimal mark."""

    decimal: str | None  # the one that most of the telling cells use
    doubtful: str | None  # if none tells, a cell like 1,234 whose value depends on it


def may_be_number(cell: str) -> bool:
    """A quick test that spares columns of words the real one."""
    return _MAY_BE_NUMBER.fullmatch(cell) is not None


def shared_unit(sample: list[str]) -> str | None:
    """The "kg" of a column of weights that each end in it."""
    matches = [_WITH_UNIT.fullmatch(cell) for cell in sample]
    units = {match[1] for match in matches if match}
    is_usual = sum(match is not None for match in matches) >= 0.9 * len(sample)
    return units.pop() if len(units) == 1 and is_usual and len(set(sample)) > 10 else None


def bare_digits(text: pl.Series, unit: str | None) -> pl.Series:
    """Without signs of currency or percent, and with any minus in front."""
    cell = pl.first().str.strip_suffix(unit) if unit else pl.first()
    if unit or text.str.contains(r"[^0-9.,eE+-]|-$").any():
        cell = (
            cell.str.normalize("NFKC")
            .str.replace_all("[\u2212\u2013]", "-")
            .str.replace_all("\u2019", "'")
            .str.replace_all(_SIGNS, "")
            .str.strip_chars()
            .str.replace(r"^\(\s*([\d.,' ]+?)\s*\)$|^([\d.,' ]+)-$|^-\s+([\d.,' ]+)$", "-$1$2$3")
        )
    return text.to_frame().select(cell).to_series()


def find_marks(digits: pl.Series) -> Marks:
    marked = pl.first().filter(pl.first().str.contains("[.,]"))
    point, comma = (marked.str.contains(_GRAMMARS[mark]) for mark in ".,")
    points, commas, doubtful = (
        digits.to_frame()
        .select(
            points=(point & ~comma).sum(),
            commas=(comma & ~point).sum(),
            doubtful=marked.filter(point & comma).first(),
        )
        .row(0)
    )
    if points or commas:
        return Marks("." if points >= commas else ",", None)
    return Marks(None, doubtful)


def read_numbers(digits: pl.Series, decimal: str) -> pl.Series:
    """Floats, with null for a cell that is no number under this decimal mark."""
    cell = pl.first()
    group = "," if decimal == "." else "."
    bare = cell.str.replace_all(f"[{group} ']", "").str.replace(",", ".", literal=True)
    is_number = cell.str.contains(_GRAMMARS[decimal] + r"|^[-+]?(?i:inf|infinity)$")
    numbers = pl.when(is_number).then(bare).cast(pl.Float64, strict=False)
    return digits.to_frame().select(numbers).to_series()


def shows_point(cell: str | None) -> bool:
    """Whether a cell that reads as a float has a point that cannot mark thousands."""
    return cell is not None and "." in cell and not re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", cell)
