"""Number columns: reading them as people write them, and scaling them.

Among the spellings are 1,234.5 and 1.234,5, $12, 7 %, (30), 12 kg, 1.5M and 41:07.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from densa.encoding.categories import CodeInput
from densa.encoding.cells import (
    DURATION_FORM,
    AmbiguousSpelling,
    Parsed,
    ReadState,
    any_cell,
    as_array,
    as_floats,
    as_text,
    code_numbers,
    infinite_value,
    is_text,
    present_text,
)
from densa.encoding.columns import Column
from densa.findings import Remedy, note
from densa.wording import setting

Scaling = Literal["standard", "robust"]

_ROWS_FOR_QUARTILES = 100_000

_CURRENCY = (
    r"(?:US|R|AU?|CA?|NZ|HK|MX|NT|S)?\$|[€£¥￥₹₩₽₺₪₫₱฿₦₴円元]|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|NZD|SEK"
    r"|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|CNY|SGD|HKD|KRW|RUB|AED|(?:Rs|Rp|Fr|kr)\.?|zł|Kč|R\s"
)
# In front of a number, these are written only where a comma marks thousands.
_POINT_CURRENCY = r"^[-(\s]*(?:(?:US|AU?|CA?|NZ|HK)?\$|[£¥￥₹])"
_SIGNS = rf"\s*(?:{_CURRENCY}|%)\s*"
# How a spreadsheet's accounting formats save 0: a dash with a currency, or padded to align.
ACCOUNTING_ZERO = rf"^\s*(?:{_CURRENCY})\s*-\s*$|^\s*-\s*(?:{_CURRENCY})\s*$|^ ?- {{3}}$"
_MAY_BE_NUMBER = re.compile(
    rf"(?:{_CURRENCY}|[\W\d])*+(?:[eE][-+]?\d+|D[-+]\d+)?|[-+]?(?i:inf|infinity)"
)
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*(?:\s\d{3}[\d.,]*)*\s?([^\W\d_][^\s\d]{0,11}[23]?|°[CF]?)")
_EXPONENTS = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9"}
_ABBREVIATED = re.compile(rf"-?(?:{_CURRENCY})?\d[\d.,]*\s?({'|'.join(_EXPONENTS)})?")
_DURATION = f"^{DURATION_FORM}$"
_ISO_DURATION = r"^P(?:(-?\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$"
_WITH_DAYS = re.compile(r"-?\d+ days?,? \+?\d+:\d\d:[\d.]+|-?P(?:-?\d+D)?T[\d.HMS]+[HMS]")
MONTH_AND_YEAR = re.compile(r"(?:0?[1-9]|1[0-2])\.(?:19|20)\d\d")
_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.|$)){4}")

# Two units that change the value, rather than being dropped.
ABBREVIATED, DURATION = "K, M, B", "h:m:s"
_DAYS = "days"


def _grammar(decimal: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return rf"^[-+]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?$"


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


@dataclass(frozen=True)
class NumberInput:
    """(value - centre) / spread, and 0 where the value is missing."""

    column: str
    part: str  # "value", or one of kinds.NUMBER_PARTS
    centre: float
    spread: float
    low: float  # the range in training
    high: float

    @property
    def name(self) -> str:
        return self.column if self.part == "value" else f"{self.column}: {self.part}"


Inputs = tuple[list[NumberInput], list[CodeInput]]


class NumberKind:
    """One scaled input, and a flag for missing values if training had any."""

    def read(self, cells: pl.Series, column: Column, state: ReadState) -> pl.Series:
        if is_text(cells) and {str(cell).lower() for cell in cells.head(20)} & {"true", "false"}:
            cells = as_text(cells).str.replace(r"(?i)^true$", "1").str.replace(r"(?i)^false$", "0")
        return parse_numbers(cells, column, state).checked(column, state)

    def needs_reading(self, cells: pl.Series, column: Column) -> bool:
        return not cells.dtype.is_numeric() or bool(column.missing_codes)

    def learn(self, cells: pl.Series, column: Column, scaling: Scaling) -> Inputs:
        values, flags = split_missing(as_array(cells), column)
        return [learn_scale(column.name, "value", values, scaling)], flags


def split_missing(values: np.ndarray, column: Column) -> tuple[np.ndarray, list[CodeInput]]:
    """The values that are not NaN, and an input that flags the others if there are any."""
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise infinite_value(column.name, f"row {row + 1}")
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values, []
    return values[~is_missing], [CodeInput(column.name, "gap", has_missing=True)]


def learn_scale(name: str, part: str, values: np.ndarray, scaling: Scaling) -> NumberInput:
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    if low == high:
        return NumberInput(name, part, low, 1.0, low, high)
    half_range = high / 2 - low / 2
    if scaling == "robust":
        lower, centre, upper = _quartiles(values)
        spread = upper - lower
    else:
        # Squares of very large or very small values would leave the range of a float.
        size = max(abs(low), abs(high))
        unit = 1.0 if 1e-100 < size < 1e100 else size
        shrunk = values if unit == 1 else values / unit
        mean = shrunk.mean()
        centre, spread = mean * unit, math.sqrt(((shrunk - mean) ** 2).mean()) * unit
    spread = spread if 0 < spread < np.inf else half_range or 1.0
    return NumberInput(name, part, float(centre), float(spread), low, high)


def _quartiles(values: np.ndarray) -> np.ndarray:
    if len(values) > _ROWS_FOR_QUARTILES:
        values = values[np.random.default_rng(0).integers(len(values), size=_ROWS_FOR_QUARTILES)]
    positions = np.array([0.25, 0.5, 0.75]) * (len(values) - 1)
    return np.interp(positions, np.arange(len(values)), np.sort(values))


def parse_numbers(cells: pl.Series, column: Column, state: ReadState) -> Parsed:
    """`column` gives the name, the missing codes and whatever is known of the spelling."""
    parsed = _parse(cells, column, state)
    values = parsed.values.to_numpy()
    absent = np.isnan(values)
    if codes := missing_numbers(column.missing_codes):
        absent |= np.isin(values, codes)
    if np.count_nonzero(absent) > parsed.values.null_count():
        parsed.blank(absent)
    return parsed


def missing_numbers(codes: Sequence[str]) -> list[float]:
    return code_numbers(codes) + [float(x) for x in codes if re.fullmatch(r"(?i)-?inf(inity)?", x)]


def _parse(cells: pl.Series, column: Column, state: ReadState) -> Parsed:
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return Parsed(cells.cast(pl.Float64), decimal=column.decimal)
    if cells.dtype == pl.Duration:
        return Parsed(_in_unit(cells.dt.total_microseconds() / 1e6, column))
    text = as_text(cells)
    plain = as_floats(text)
    if plain is None:
        if "-" not in column.missing_codes and any_cell(text, ACCOUNTING_ZERO):
            is_code = text.str.strip_chars().is_in(column.missing_codes)
            text = text.zip_with(is_code, text.str.replace(ACCOUNTING_ZERO, "0"))
        text = present_text(text, column.missing_codes)
        plain = as_floats(text)
    # A model may have learned seconds from a format that has durations, and now be given text.
    may_be_duration = column.unit == _DAYS or (column.unit is None and column.holds == "numbers")
    if plain is None and (column.unit == DURATION or (may_be_duration and _are_durations(text))):
        return Parsed(_in_unit(_read_durations(text), column), text)
    digits = text if plain is not None else _bare_digits(text, column.unit)
    if plain is None and column.unit != ABBREVIATED:
        plain = as_floats(digits)
    if plain is not None and state.decimal != ",":
        if any(map(shows_point, digits.head(50).to_list())):
            state.decimals_seen.add(".")
            return Parsed(plain, text, ".")
        if not any_cell(digits, r"\."):
            return Parsed(plain, text)
    shown_mark, ambiguous = _find_decimal_mark(digits)
    decimal, warning = state.decimal or shown_mark, None
    is_in_dollars = ambiguous and "," in ambiguous and any_cell(text, _POINT_CURRENCY)
    if decimal is None and is_in_dollars and state.separator != ";":
        decimal = "."
    if decimal is None and ambiguous is not None:
        decimal, warning = _resolve_decimal(ambiguous, column, state)
    values = _read_numbers(digits, decimal or ".")
    if shown_mark and values.null_count() - text.null_count() < len(text) / 10:
        state.decimals_seen.add(shown_mark)
    parsed = Parsed(values, text, decimal, warning=warning)
    if (learned := column.decimal) and shown_mark not in (None, learned) and not state.decimal:
        parsed.doubt(_read_numbers(digits, learned), column, _mark_setting(learned))
    return parsed


def _mark_setting(mark: str) -> str:
    """The mark is in quotes on the command line too."""
    return setting("decimal", mark).replace(f" {mark}", f' "{mark}"')


def _resolve_decimal(cell: str, column: Column, state: ReadState) -> tuple[str, str | None]:
    """The mark for a column in which every marked cell is like 1,234, and any warning."""
    written = "," if "," in cell else "."
    question = (
        f'"{column.name}" in {state.source} has numbers like {cell}, where the '
        f"{'comma' if written == ',' else 'point'} could mark thousands or decimals."
    )
    if not state.is_last_pass:
        raise AmbiguousSpelling(question)
    if len(state.decimals_seen) == 1:
        (decimal,) = state.decimals_seen
        if "," in (written, decimal) and not state.has_noted_mark:
            role, state.has_noted_mark = "decimals" if written == decimal else "thousands", True
            message = (
                f'took the mark in {cell} ("{column.name}") for {role}, as other columns suggest.'
            )
            remedy = Remedy("decimal", "," if decimal == "." else ".", "read it the other way")
            note("decimal_mark", message, column.name, remedy=remedy, private=True)
        return decimal, None
    usual = {";": ",", ",": "."}.get(state.separator or ",")
    if column.decimal is not None and (column.decimal == usual or usual is None):
        return column.decimal, None
    if written == "." and (usual != "," or column.decimal == "."):
        return ".", None
    point, comma = map(_mark_setting, ".,")
    if usual == ".":
        return ".", f"{question} They are read as thousands; {comma} says otherwise."
    raise AmbiguousSpelling(f"{question} Name the decimal mark: {point} or {comma}.")


def _find_decimal_mark(digits: pl.Series) -> tuple[str | None, str | None]:
    """The mark that most unambiguous cells use or, if there are none, a cell like 1,234."""
    marked = pl.first().filter(pl.first().str.contains("[.,]"))
    point, comma = (marked.str.contains(_GRAMMARS[mark]) for mark in ".,")
    points, commas, ambiguous = (
        digits.to_frame()
        .select(
            points=(point & ~comma).sum(),
            commas=(comma & ~point).sum(),
            ambiguous=marked.filter(point & comma).first(),
        )
        .row(0)
    )
    if points or commas:
        return "." if points >= commas else ",", None
    return None, ambiguous


def _bare_digits(text: pl.Series, unit: str | None) -> pl.Series:
    """Without signs of currency or percent, and with any minus in front."""
    cell = pl.first()
    if unit == ABBREVIATED:
        for letters, exponent in _EXPONENTS.items():
            cell = cell.str.replace(rf"\s?{letters}$", exponent)
    elif unit:
        cell = cell.str.strip_suffix(unit)
    # The commonest signs first, as that is many times quicker.
    text = text.to_frame().select(cell.str.strip_chars("$€£%")).to_series()
    if not text.str.contains(r"[^0-9.,eE+-]|-$").any():
        return text
    cell = (
        pl.first()
        .str.normalize("NFKC")
        .str.replace_all("[\u2212\u2013]", "-")
        .str.replace_all("\u2019", "'")
        .str.replace_all(_SIGNS, "")
        .str.strip_chars()
        .str.replace(r"^'|[.,]--?$", "")  # a spreadsheet's mark of text; the price 12,-
        .str.replace(r"D([-+]\d+)$", "e$1")  # Fortran
        .str.replace(r"^\(\s*([\d.,' ]+?)\s*\)$|^([\d.,' ]+)-$|^-\s+([\d.,' ]+)$", "-$1$2$3")
    )
    return text.to_frame().select(cell).to_series()


def _read_numbers(digits: pl.Series, decimal: str) -> pl.Series:
    """Floats, with null for a cell that is no number under this decimal mark."""
    cell = pl.first()
    group = "," if decimal == "." else "."
    bare = cell.str.replace_all(f"[{group} ']", "").str.replace(",", ".", literal=True)
    is_number = cell.str.contains(_GRAMMARS[decimal] + r"|^[-+]?(?i:inf|infinity)$")
    numbers = pl.when(is_number).then(bare).cast(pl.Float64, strict=False)
    return digits.to_frame().select(numbers).to_series()


def _read_durations(text: pl.Series) -> pl.Series:
    """Seconds, taking 41:07 for minutes and seconds."""
    parts = (pl.nth(i).cast(pl.Float64, strict=False).fill_null(0) for i in range(4))
    days, hours, minutes, seconds = parts
    total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    total = pl.when(pl.any_horizontal(pl.all().is_not_null())).then(total)

    def read(cells: pl.Series, form: str) -> pl.Series:
        return cells.str.extract_groups(form).struct.unnest().select(total).to_series()

    values = read(text, _DURATION)
    if values.null_count() > text.null_count():
        signs = 1 - 2 * text.str.starts_with("-").cast(pl.Float64)
        values = values.fill_null(signs * read(text.str.strip_prefix("-"), _ISO_DURATION))
    return values


def _are_durations(text: pl.Series) -> bool:
    return 2 * text.str.contains(f"{_DURATION}|{_ISO_DURATION}").sum() > text.count()


def _in_unit(seconds: pl.Series, column: Column) -> pl.Series:
    """pandas writes a column of whole days as "3 days", which is read as 3."""
    return seconds / 86_400 if column.unit == _DAYS else seconds


def shows_point(cell: str | None) -> bool:
    """Whether a cell that reads as a float has a point that cannot mark thousands."""
    if cell is None or "." not in cell or MONTH_AND_YEAR.fullmatch(cell):
        return False
    return not re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", cell)


def may_be_number(cell: str) -> bool:
    """A cheap test, so that columns of words are not parsed."""
    return _MAY_BE_NUMBER.fullmatch(cell) is not None


def are_addresses(sample: list[str]) -> bool:
    """IP addresses, whose points do not mark thousands."""
    return all(map(_ADDRESS.fullmatch, sample))


def shared_unit(sample: list[str]) -> str | None:
    """The "kg" of a column of weights that each end in it."""
    sample = list(set(sample))
    if any(map(_WITH_DAYS.fullmatch, sample)):
        durations = [c for c in sample if re.match(f"{_DURATION}|{_ISO_DURATION}", c.lstrip("-"))]
        return DURATION if len(durations) >= 0.9 * len(sample) else None
    if all(cell.endswith("%") for cell in sample) and all(map(may_be_number, sample)):
        return "%"
    if len(sample) <= 10:
        is_timed = all(re.fullmatch(r"\d+:[0-5]\d:[0-5]\d", cell) for cell in sample)
        return DURATION if is_timed and any(map(is_past_a_day, sample)) else None
    # Seats and flats are also 12B and 30K, but never 1.5M or 250K.
    if len(_endings(_ABBREVIATED, sample)) > 1 and re.search(r"\d[\d.,]\d", " ".join(sample)):
        return ABBREVIATED
    if _endings(re.compile(_DURATION), sample) and any(map(is_past_a_day, sample)):
        return DURATION
    units = _endings(_WITH_UNIT, sample)
    return units.pop() if len(units) == 1 else None


def _endings(pattern: re.Pattern[str], sample: list[str]) -> set[str | None]:
    """What the first group holds, if nearly all the cells match."""
    found = [match[1] for cell in sample if (match := pattern.fullmatch(cell))]
    return set(found) if len(found) >= 0.9 * len(sample) else set()


def is_past_a_day(cell: str) -> bool:
    return re.match(r"(?:2[5-9]|[3-9]\d|[1-9]\d\d+):", cell) is not None
