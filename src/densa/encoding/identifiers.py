"""Tell a column that names its rows, or codes a group, from one that measures something."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.encoding.columns import Kind
from densa.encoding.names import name_words

_ID_WORDS = {"id", "ids", "uuid", "guid", "identifier", "pid", "uid", "rowid", "isbn", "ssn"}
_ID_ENDING = re.compile(
    r"(?:customer|cust|user|client|patient|order|product|item|passenger|employee|emp|student|loan"
    r"|account|record|case|sample|subject|transaction|member|session|object|store)id"
)
_INDEX_NAME = re.compile(
    r"unnamed: ?\d+|__index_level_\d+__|index|idx|row[ ._]?(?:names?|number|num|no)?|#|no\.?|nr\.?"
    r"|(?:s|sl|sr|serial)[ ._]*no\.?|\.\.\.1"
)
_SERIAL_WORDS = {"no", "nr", "num", "number", "code", "key", "serial", "ref", "phone", "account"}
_POSTAL_WORDS = {"zip", "zipcode", "postcode", "postal", "plz", "fips"}
_MEASURE_WORDS = {
    "x",
    "t",
    "n",
    "time",
    "age",
    "size",
    "level",
    "dose",
    "rank",
    "count",
    "experience",
} | {
    unit + plural
    for unit in ("second", "minute", "hour", "day", "week", "month", "year")
    for plural in ("", "s")
}


class Place(NamedTuple):
    """Where a column stands in its table."""

    name: str  # "" if it has none
    is_first: bool
    has_header: bool
    may_count: bool  # whether the values alone can show that it numbers the rows
    rows: int = 0  # of the whole table, if the cells are only a sample


def may_be_code(place: Place, numbers: pl.Series) -> bool:
    """A quick test that spares most columns of numbers the real one."""
    words = name_words(place.name)
    if _says_id(words) or _is_serial(words) or _POSTAL_WORDS & set(words) or _is_index(place):
        return True
    if not place.may_count or len(numbers) < 2:
        return False
    first, last = numbers[0] or 0, numbers[-1] or 0
    return place.is_first or first >= 1e14 or last - first == (place.rows or len(numbers)) - 1 >= 19


def kind_of_whole_numbers(place: Place, values: np.ndarray, is_padded: bool) -> Kind:
    """`values` has no gaps. `is_padded` says that some were written with leading zeros."""
    words = name_words(place.name)
    if _POSTAL_WORDS & set(words):
        return "category"
    is_index, is_serial, is_long = _is_index(place), _is_serial(words), values.min() >= 1e14
    count, distinct = len(values), 1 + np.count_nonzero(np.diff(np.sort(values)))
    if _says_id(words) or is_padded:
        is_many = distinct >= 0.9 * count or (_says_id(words) and distinct > max(50, count / 5))
        return "identifier" if is_many else "category"
    if is_index and distinct == count:
        return "identifier"
    if count < 10 or distinct < 0.9 * count or _MEASURE_WORDS & set(words):
        return "number"
    counts_rows = distinct == count and np.ptp(values) < 1.1 * (place.rows or count)
    # 1, 1001 and 73204 start counters; 18 and 2001 start ages and years.
    if counts_rows and (is_serial or values.min() in (0, 1, 101, 1001) or values.min() > 5000):
        return "identifier"
    is_large = np.median(values) >= (1e4 if is_serial else 1e5)
    return (
        "identifier"
        if is_long or (is_large and (is_serial or (place.is_first and not place.name)))
        else "number"
    )


def kind_of_words(place: Place, sample: list[str], distinct: int, count: int) -> Kind:
    words = name_words(place.name)
    if _says_id(words) and (distinct >= 0.9 * count or distinct > max(50, count / 5)):
        return "identifier"
    if _is_index(place) and distinct == count:
        return "identifier"
    is_prose = sum(len(cell.split()) for cell in sample) > 3.5 * len(sample)
    if is_prose and "name" not in words and distinct > max(10, count / 2):
        return "text"
    return "identifier" if count >= 10 and distinct >= 0.9 * count else "category"


def _says_id(words: list[str]) -> bool:
    if not words:
        return False
    return bool({words[0], words[-1]} & _ID_WORDS or _ID_ENDING.fullmatch(words[-1]))


def _is_serial(words: list[str]) -> bool:
    return bool(words) and words[-1] in _SERIAL_WORDS


def _is_index(place: Place) -> bool:
    """As pandas and R write one."""
    if not place.name:
        return place.is_first and place.has_header
    return _INDEX_NAME.fullmatch(place.name.lower()) is not None
