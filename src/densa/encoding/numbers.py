"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 7 %, (30), 12 kg, 1.5M and 41:07."""

import re
from typing import NamedTuple

import polars as pl

_CURRENCY = (
    r"(?:US|R|AU?|CA?|NZ|HK|MX|NT|S)?\$|[€£¥￥₹₩₽₺₪₫₱฿₦₴円元]|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|NZD|SEK"
    r"|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|CNY|SGD|HKD|KRW|RUB|AED|(?:Rs|Rp|Fr|kr)\.?|zł|Kč|R\s"
)
_SIGNS = rf"\s*(?:{_CURRENCY}|%)\s*"
_MAY_BE_NUMBER = re.compile(
    rf"(?:{_CURRENCY}|[\W\d])*+(?:[eE][-+]?\d+|D[-+]\d+)?|[-+]?(?i:inf|infinity)"
)
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*(?:\s\d{3}[\d.,]*)*\s?([^\W\d_][^\s\d]{0,11}[23]?|°[CF]?)")
_EXPONENTS = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9"}
_ABBREVIATED = re.compile(rf"-?(?:{_CURRENCY})?\d[\d.,]*\s?({'|'.join(_EXPONENTS)})?")
_DURATION = r"^(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)$"
_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.|$)){4}")

# Two units that change the value, rather than being dropped.
ABBREVIATED, DURATION = "K, M, B", "h:m:s"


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


def are_addresses(sample: list[str]) -> bool:
    """192.168.100.200 has no thousands marks."""
    return all(map(_ADDRESS.fullmatch, sample))


def shared_unit(sample: list[str]) -> str | None:
    """The "kg" of a column of weights that each end in it."""
    sample = list(set(sample))
    if len(sample) <= 10:
        return None
    # Seats and flats are also 12B and 30K, but never 1.5M or 250K.
    if len(_endings(_ABBREVIATED, sample)) > 1 and re.search(r"\d[\d.,]\d", " ".join(sample)):
        return ABBREVIATED
    if _endings(re.compile(_DURATION), sample) and any(map(_is_past_a_day, sample)):
        return DURATION
    units = _endings(_WITH_UNIT, sample)
    return units.pop() if len(units) == 1 else None


def _endings(pattern: re.Pattern[str], sample: list[str]) -> set[str | None]:
    """What the first group holds, if nearly all the cells match."""
    found = [match[1] for cell in sample if (match := pattern.fullmatch(cell))]
    return set(found) if len(found) >= 0.9 * len(sample) else set()


def _is_past_a_day(cell: str) -> bool:
    return re.match(r"(?:2[5-9]|[3-9]\d|[1-9]\d\d+):", cell) is not None


def read_durations(text: pl.Series) -> pl.Series:
    """Seconds, taking 41:07 for minutes and seconds."""
    hours, minutes, seconds = (pl.nth(i).cast(pl.Float64, strict=False) for i in range(3))
    parts = text.str.extract_groups(_DURATION).struct.unnest()
    return parts.select((hours.fill_null(0) * 60 + minutes) * 60 + seconds).to_series()


def bare_digits(text: pl.Series, unit: str | None) -> pl.Series:
    """Without signs of currency or percent, and with any minus in front."""
    cell = pl.first()
    if unit == ABBREVIATED:
        for letters, exponent in _EXPONENTS.items():
            cell = cell.str.replace(rf"\s?{letters}$", exponent)
    elif unit:
        cell = cell.str.strip_suffix(unit)
    if unit or text.str.contains(r"[^0-9.,eE+-]|-$").any():
        cell = (
            cell.str.normalize("NFKC")
            .str.replace_all("[\u2212\u2013]", "-")
            .str.replace_all("\u2019", "'")
            .str.replace_all(_SIGNS, "")
            .str.strip_chars()
            .str.replace(r"^'|[.,]--?$", "")  # a spreadsheet's mark of text; the price 12,-
            .str.replace(r"D([-+]\d+)$", "e$1")  # Fortran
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
