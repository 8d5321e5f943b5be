"""Date and time columns: reading their usual spellings, and the inputs made from them.

Times that state their zone are read on the clock of the zone that the column had in training.
"""

import re
from collections.abc import Callable
from datetime import date

import numpy as np
import polars as pl

from densa.encoding.categories import CodeInput
from densa.encoding.cells import (
    AmbiguousSpelling,
    Parsed,
    ReadState,
    any_cell,
    as_array,
    present_text,
)
from densa.encoding.columns import Column, name_words
from densa.encoding.numbers import Inputs, NumberInput, Scaling, learn_scale, split_missing
from densa.findings import note
from densa.wording import setting

YEAR = 365.2425

# The parts of a date, each a function of the days since 1970.
# Sine and cosine put December beside January, and 23:00 beside midnight.
DATE_PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "days": lambda days: days,
    "trend": lambda days: days,  # an offset, which a column of numbers can have too
    "year_sin": lambda days: np.sin(2 * np.pi * days / YEAR),
    "year_cos": lambda days: np.cos(2 * np.pi * days / YEAR),
    "day_sin": lambda days: np.sin(2 * np.pi * (days % 1)),
    "day_cos": lambda days: np.cos(2 * np.pi * (days % 1)),
}
# The steps in a day, the step at which 1970 began, and the steps' names.
CYCLES = {
    "weekday": (1.0, 3.0, ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")),
    "hour": (24.0, 1e-6, tuple(map(str, range(24)))),
}

_MONTHS = {
    name: f"{number:02}"
    for number, names in enumerate(
        [
            "jan january januar januari janvier janv enero ene janeiro gennaio gen",
            "feb february februar februari février févr febrero fevereiro fev febbraio",
            "mar march märz mär mrz maart mrt mars marzo março",
            "apr april avril avr abril abr aprile",
            "may mai mei maj mayo maio maggio mag",
            "jun june juni juin junio junho giugno giu",
            "jul july juli juillet juil julio julho luglio lug",
            "aug august augustus augusti août agosto ago",
            "sep sept september septembre septiembre setembro settembre set",
            "oct october oktober okt octobre octubre outubro out ottobre ott",
            "nov november novembre noviembre novembro",
            "dec december dezember dez décembre déc diciembre dic dezembro dicembre",
        ],
        1,
    )
    for name in names.split()
}
_QUARTERS = {"q1": "01", "q2": "04", "q3": "07", "q4": "10"}
_NAME = "(?P<m>" + "|".join(sorted(_MONTHS, key=len, reverse=True)) + r")\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_ZONE = r"(?: ?(?:z|utc|[a-z]{1,3}[sd]?t|[+-]\d\d?(?::?\d\d)?|[a-z]+/[a-z_/]+|\([a-z ]+\))){0,3}"
_CLOCK = (
    r"(?P<h>\d\d?)(?:[:.h]?(?P<min>\d\d)(?:[:.]?(?P<s>\d\d(?:[.,:]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?)?"
)
_BEFORE_CLOCK = r"(?:[t:]|,? | at | - )"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"

# In the last form, a and b are the day and the month in an order that the column must show.
_FORMS = [
    rf"^#?{_WEEKDAY}{day}(?:{_BEFORE_CLOCK}{_CLOCK}{_ZONE})?#?$"
    for day in (
        r"(?P<y>\d{4})[-/.年년] ?(?P<m>\d\d?)[-/.月월] ?(?P<d>\d\d?)[日일.]?",
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)",
        r"(?P<y>\d{4})-(?P<m>\d\d)-(?P<d>\d\d)/\d{4}-\d\d-\d\d",  # a span, by its first day
        rf"{_DAY}[-/ ]?(?:of |de )?{_NAME},?[-/ ]?(?:de )?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        rf"(?P<y>\d{{4}})[-/ ]{_NAME}(?:[-/ ](?P<d>\d\d?))?",
        rf"{_NAME},?[-/ ]{_YEAR}",
        r"(?P<y>(?:19|20)\d\d)[-/ ]?(?P<m>q[1-4])",
        r"(?P<m>q[1-4])[-/ ](?P<y>\d{4})",
        r"(?P<y>(?:19|20)\d\d)[-/m](?P<m>\d\d)",
        r"(?P<y>(?:19|20)\d\d)-?w(?P<week>\d\d)",
        r"(?P<m>\d\d?)[-/](?P<y>(?:19|20)\d\d)",
        rf"(?P<a>\d\d?)[-/.] ?(?P<b>\d\d?)[-/.] ?{_YEAR}",
    )
]
_EITHER_ORDER = _FORMS[-1]
_FORMS += [
    rf"^{_WEEKDAY}{_NAME} {_DAY} {_CLOCK}{_ZONE} (?P<y>\d{{4}})$",  # as C prints it
    rf"^(?P<y>\d{{4}})-(?P<m>\d\d)-(?P<d>\d\d)-{_CLOCK}$",  # as Db2 does
    rf"^(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d){_CLOCK}$",
]
TIME_OF_DAY = rf"^{_CLOCK}{_ZONE}$"
ANY_DATE = "|".join(re.sub(r"\?P<\w+>", "?:", form) for form in _FORMS)
ORDERS = ("dmy", "mdy", "ymd")
DAY_NUMBER = r"^[1-7]\d{4}(?:[.,]\d+)?$"  # a spreadsheet's days since 1900

# A year of two digits is first read in this century, whose leap years are those of the 2000s.
_NO_CENTURY = 400
_USUAL_LAST_YEAR = 2049
_BIRTH = re.compile(r"birth|born|^dob$|^bday$|geburt|geboorte|naissance|nacimiento|nascita")
_FUTURE = re.compile(r"matur|expir|retire|renew|until|^due$|^ends?$|^target$|forecast")

# After a time of day: the sign, hours and minutes of an offset, or else a word for UTC.
_OFFSET = (
    r"(?i)(?:\d:\d\d|t\d{4})[\d:.,]*(?: ?[ap]m)? ?"
    r"(?:(?:utc|gmt)? ?([-+])(\d\d?):?(\d\d)?|(z|utc|gmt))\b"
)
# The zones to try for times whose offset changes with the season, or is not in whole hours.
_ZONES = [
    f"{region}/{city}"
    for region, cities in {
        "Europe": "London Paris Athens",
        "America": "New_York Chicago Denver Los_Angeles Anchorage Halifax St_Johns Mexico_City "
        "Santiago Sao_Paulo",
        "Asia": "Kolkata Kathmandu Kabul Tehran Yangon Jerusalem",
        "Australia": "Sydney Darwin Adelaide",
        "Pacific": "Auckland",
        "Africa": "Cairo",
    }.items()
    for city in cities.split()
]


class DateKind:
    """The scaled day count, and the season, weekday and hour where the dates vary in them."""

    def read(self, cells: pl.Series, column: Column, state: ReadState) -> pl.Series:
        parsed = parse_dates(cells, column, state, is_new=False)
        if parsed.zone and not column.zone:
            parsed.warning = (
                f'the model knows no time zone for "{column.name}", so its times are taken as '
                "written. Give them in the zone that the training rows had."
            )
        return parsed.checked(column, state)

    def needs_reading(self, cells: pl.Series, column: Column) -> bool:
        return True

    def learn(self, cells: pl.Series, column: Column, scaling: Scaling) -> Inputs:
        days, flags = split_missing(as_array(cells), column)
        span, waves, cycles = float(np.ptp(days)) if len(days) else 0.0, [], []
        if span >= 300:
            waves += ["year_sin", "year_cos"]
        # The weekday of a yearly or monthly figure means nothing.
        if span >= 7 and np.median(np.diff(np.unique(np.floor(days)))) < 7:
            cycles.append("weekday")
        if (column.is_clock or span >= 1) and len(days) and np.ptp(cycle_steps(days, "hour")) > 0:
            waves += ["day_sin", "day_cos"]
            cycles += ["hour"] if len(days) >= 500 else []
        numbers = [learn_scale(column.name, "days", days, scaling)]
        numbers += [NumberInput(column.name, part, 0, 0.5**0.5, -1, 1) for part in waves]
        return numbers, [CodeInput(column.name, part, CYCLES[part][2]) for part in cycles] + flags


def cycle_steps(days: np.ndarray, part: str) -> np.ndarray:
    rate, shift, names = CYCLES[part]
    return np.asarray(np.floor(days * rate + shift) % len(names))


def parse_dates(cells: pl.Series, column: Column, state: ReadState, is_new: bool = True) -> Parsed:
    """Values have no zone. A column that `is_new` takes the zone that its cells show."""
    parsed = _as_written(cells, column, state)
    if not column.is_clock:
        parsed.last_year = _last_year(parsed.values, column.name) if is_new else column.last_year
    if parsed.text is not None and not column.is_clock:
        parsed.values = _in_century(parsed.values, parsed.last_year or _USUAL_LAST_YEAR)
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        parsed.zone = column.zone or cells.dtype.time_zone
        if column.zone:
            parsed.values = _on_clock_of(column.zone, cells)
    elif parsed.text is not None and not column.is_clock and any_cell(parsed.text, _OFFSET):
        written, offsets = parsed.values, _offsets(parsed.text)
        instants = (written - offsets).dt.replace_time_zone("UTC")
        parsed.zone = column.zone or _zone_of(instants, written)
        if column.zone or is_new:
            parsed.values = _on_clock_of(parsed.zone or "UTC", instants).fill_null(written)
        if is_new and not parsed.zone:
            message = f'read "{column.name}" in UTC, as no one zone fits its times'
            note("time_zone", message, column.name)
        parsed.zone = parsed.zone or "UTC"
    for code in column.missing_codes:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", code) and not column.is_clock:
            parsed.blank(parsed.values.dt.to_string("%F") == code)
    return parsed


def _last_year(dates: pl.Series, name: str) -> int | None:
    """The end of the hundred years in which years of two digits best fit the rest of the column."""
    years = np.unique(dates.drop_nulls().dt.year().to_numpy())
    short, full = years[years // 100 * 100 == _NO_CENTURY] % 100, years[abs(years - 2000) < 200]
    words = name_words(name)
    if len(short) and len(full) < 3:  # They may be codes, such as 1900-01-01 for "never".
        full = full[:0]
    if any(map(_BIRTH.search, words)) and len(short):
        return min(date.today().year, int(np.median(full)) + 50 if len(full) else 9999)
    if len(full) or not len(short):
        return int(np.median(full)) + 50 if len(full) else None
    # The years lie in a circle. The usual cut is kept, unless it is within a run of them.
    gaps = np.diff(short, append=short[0] + 100)
    usual = short.searchsorted(_USUAL_LAST_YEAR % 100, "right") - 1
    if gaps.max() <= 3:
        return date.today().year
    is_in_run = gaps[usual] <= min(15, gaps.max() / 2)
    cut = gaps.argmax() if is_in_run else usual
    first = int(short[(cut + 1) % len(short)])
    is_ahead = first < 50 and (not is_in_run or any(map(_FUTURE.search, words)))
    return 1900 + 100 * is_ahead + first + 99 - int(gaps[cut]) // 2


def _in_century(dates: pl.Series, last_year: int) -> pl.Series:
    years = dates.dt.year()
    if not (is_short := years // 100 * 100 == _NO_CENTURY).any():
        return dates
    ahead = (last_year - years) // 100 * 100 * is_short.cast(pl.Int32)
    return dates.dt.offset_by(ahead.fill_null(0).cast(pl.String) + "y")


def _offsets(text: pl.Series) -> pl.Series:
    """How far each time is ahead of UTC, or null if it does not say."""
    sign, hours, minutes, utc = map(pl.nth, range(4))
    size = 60 * hours.cast(pl.Int64) + minutes.cast(pl.Int64).fill_null(0)
    signed = pl.when(utc.is_not_null()).then(0).when(sign == "-").then(-size).otherwise(size)
    parts = text.str.extract_groups(_OFFSET).struct.unnest()
    return parts.select(pl.duration(minutes=signed, time_unit="us")).to_series()


def _zone_of(instants: pl.Series, written: pl.Series) -> str | None:
    """One whose clock shows these instants as they were written, if there is any."""
    hours = (written - instants.dt.replace_time_zone(None)).dt.total_minutes().drop_nulls() / 60
    ahead = int(hours[0]) if len(hours) else 0
    fixed = f"Etc/GMT{-ahead:+}" if 0 < ahead <= 14 or -12 <= ahead < 0 else "UTC"
    step = 1 + len(instants) // 1000
    for zone in (fixed, *_ZONES):
        if all(
            (_on_clock_of(zone, instants[::every]) == written[::every]).all() for every in (step, 1)
        ):
            return zone
    return None


def _on_clock_of(zone: str, instants: pl.Series) -> pl.Series:
    return instants.dt.convert_time_zone(zone).dt.replace_time_zone(None).dt.cast_time_unit("us")


def _as_written(cells: pl.Series, column: Column, state: ReadState) -> Parsed:
    if cells.dtype == pl.Datetime:
        moments = cells.dt.replace_time_zone(None).dt.cast_time_unit("us")
        return Parsed(moments.dt.time() if column.is_clock else moments)
    if cells.dtype == (pl.Time if column.is_clock else pl.Date):
        return Parsed(cells)
    text = present_text(cells, column.missing_codes)
    if column.is_clock:
        return Parsed(_read_clocks(text), text)
    orders, ambiguous = _possible_orders(text)
    order = state.date_order or (orders[0] if len(orders) == 1 else None)
    if len(orders) == 1 and column.date_order is not None and state.date_order is None:
        # The stored order stands unless these cells rule it out.
        stored = _read_dates(text, column.date_order)
        if stored.null_count() <= _read_dates(text, orders[0]).null_count():
            return Parsed(stored, text, date_order=column.date_order)
    if order is None and ambiguous is not None:
        order = _resolve_order(ambiguous, column, state)
    elif len(orders) == 1:
        state.orders_seen.add(orders[0])
    parsed = Parsed(_read_dates(text, order or "dmy"), text, date_order=order)
    if (learned := column.date_order) and order not in (None, learned) and not state.date_order:
        parsed.doubt(_read_dates(text, learned), column, setting("date_order", learned))
    return parsed


def _resolve_order(cell: str, column: Column, state: ReadState) -> str:
    if state.is_last_pass and len(state.orders_seen) == 1:
        return next(iter(state.orders_seen))
    if state.is_last_pass and column.date_order is not None:
        return column.date_order
    raise AmbiguousSpelling(
        f'"{column.name}" in {state.source} has dates like {cell}, and none shows whether the '
        f"day or the month is first. Say which with {setting('date_order', 'dmy')} or "
        f"{setting('date_order', 'mdy')}."
    )


def _possible_orders(text: pl.Series) -> tuple[list[str], str | None]:
    """The orders that read the most cells, and a cell on which they differ, if one does."""
    is_iso = text.str.contains(r"^\d{4}-")  # Timestamps are too many to tidy for nothing.
    cells = _tidy(text.filter(~is_iso).unique(maintain_order=True))
    cells = cells.filter(cells.str.contains(_EITHER_ORDER))
    if cells.is_empty():
        return [], None
    readings = {order: _read_form(cells, _EITHER_ORDER, order) for order in ORDERS}
    fewest = min(dates.null_count() for dates in readings.values())
    orders = [order for order in ORDERS if readings[order].null_count() == fewest]
    if orders[:2] != ["dmy", "mdy"]:
        return orders[:1], None
    if cells.str.contains(r"^\d+\.").all():  # where dates have dots, the day comes first
        return ["dmy"], None
    for order in orders[:2]:  # the first of each month, not twelve days of each January
        read = readings[order].drop_nulls().dt
        if (read.day() == 1).all() and read.year().n_unique() > 1 and read.month().n_unique() > 3:
            return [order], None
    differing = cells.filter(readings["dmy"] != readings["mdy"])
    return orders[:2], differing[0] if len(differing) else None


def _read_dates(text: pl.Series, order: str) -> pl.Series:
    """Datetimes, with null for a cell that is no date. Cells may differ in their spelling."""
    head = text.head(20)
    for iso in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"):
        if head.str.to_datetime(iso, strict=False).null_count() > head.null_count():
            continue
        dates = text.str.to_datetime(iso, time_unit="us", strict=False)
        if dates.null_count() == text.null_count() and (dates.dt.year() >= 1000).all():
            return dates
    distinct = text.unique().drop_nulls()
    days = distinct.str.extract(DAY_NUMBER, 0).str.replace(",", ".").cast(pl.Float64) - 25_569
    dates = ((days * 86_400).round().cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))
    cells = _tidy(distinct)
    # The month 03.2020, which may have lost its zeros as a number.
    cells = cells.str.replace(r"^(\d\d?)\.(19\d{0,2}|2|20\d{0,2})$", "${1}/${2}000")
    cells = cells.str.replace(r"^(\d\d?/\d{4})0+$", "$1")
    for form in _FORMS:
        if dates.null_count() and cells.str.contains(form).any():
            dates = dates.fill_null(_read_form(cells, form, order))
    return text.replace_strict(distinct, dates, default=None, return_dtype=pl.Datetime("us"))


def _read_clocks(text: pl.Series) -> pl.Series:
    parts = _tidy(text).str.extract_groups(TIME_OF_DAY).struct.unnest()
    moment = pl.datetime(2000, 1, 1) + _since_midnight()
    is_clock = pl.col("min").is_not_null() | pl.col("half").is_not_null()
    return parts.select(pl.when(is_clock).then(moment.dt.time())).to_series()


def _tidy(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.replace_all(r"\s+", " ")


def _read_form(cells: pl.Series, form: str, order: str) -> pl.Series:
    parts = cells.str.extract_groups(form).struct.unnest()
    if form == _EITHER_ORDER:
        parts = parts.rename(dict(zip("aby", order, strict=True)))
    day = pl.col("d").fill_null("1") if "d" in parts.columns else pl.lit("1")
    year = pl.col("y").cast(pl.Int32, strict=False)
    century = pl.when(pl.col("y").str.len_chars() == 2).then(_NO_CENTURY)
    year = year + century.when(year < 50).then(2000).when(year < 100).then(1900).otherwise(0)
    if "week" in parts.columns:
        middle, pattern = pl.col("week"), "%G-%V-%u"
    else:
        middle, pattern = pl.col("m").replace(_MONTHS | _QUARTERS), "%Y-%m-%d"
    written = pl.concat_str(year.cast(pl.String).str.zfill(4), middle, day, separator="-")
    return parts.select(
        written.str.to_date(pattern, strict=False).cast(pl.Datetime("us")) + _since_midnight()
    ).to_series()


def _since_midnight() -> pl.Expr:
    """Zero where no time is written, and null where it is an impossible one."""
    hour, minute, second = (
        pl.col(part).str.replace("[,:]", ".").cast(pl.Float64, strict=False).fill_null(0)
        for part in ("h", "min", "s")
    )
    is_possible = (hour * 60 + minute <= 24 * 60) & (minute < 60) & (second < 61)
    afternoon = 12 * (pl.col("half") == "p")
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + afternoon)
    microseconds = (((hour * 60 + minute) * 60 + second) * 1e6).round().cast(pl.Int64)
    return pl.when(is_possible).then(microseconds).cast(pl.Duration("us"))
