"""Dates and times of day in their usual spellings. A time is taken as written, in its own zone."""

import re

import polars as pl

from densa.encoding.names import name_words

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
    rf"^#?{_WEEKDAY}{date}(?:{_BEFORE_CLOCK}{_CLOCK}{_ZONE})?#?$"
    for date in (
        r"(?P<y>\d{4})[-/.年년] ?(?P<m>\d\d?)[-/.月월] ?(?P<d>\d\d?)[日일.]?",
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)",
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
_TIME_OF_DAY = rf"^{_CLOCK}{_ZONE}$"
_ANY_FORM = "|".join(re.sub(r"\?P<\w+>", "?:", form) for form in _FORMS)
_SERIAL_DAYS = (20_000, 60_000)  # 1954 to 2064, as a spreadsheet counts
_DATE_WORDS = {"date", "datetime", "timestamp", "dob", "datum", "fecha"}
ORDERS = ("dmy", "mdy", "ymd")


def may_be_date(cell: str) -> bool:
    """A quick test that spares other columns the real one."""
    if not 6 <= len(cell) <= 80 or not re.search(r"\d\d", cell):
        return False
    return re.match(_ANY_FORM, " ".join(cell.lower().split())) is not None


def are_versions(sample: list[str]) -> bool:
    """Days run past the 12th, as the first part of 1.4.10 seldom does."""
    return all(re.fullmatch(r"(?:\d|1[0-2])\.\d\d?\.\d\d?", cell) for cell in sample) and any(
        re.search(r"(?:^|\.)[1-9]\.", cell) for cell in sample
    )


def may_be_clock(cell: str) -> bool:
    return bool(re.match(r"\d\d?(:\d\d|\.\d\d\.)", cell) and re.match(_TIME_OF_DAY, cell.lower()))


def may_be_dates(numbers: pl.Series, name: str) -> bool:
    """20240131 and 20240131120000; and 45322, where the name says that it is a date."""
    opening = [number for number in numbers.head(50).to_list() if number is not None]
    words, ranges = set(name_words(name)), [(19e6, 21e6), (19e12, 21e12)]
    if words == {"day"} or (words & _DATE_WORDS and "to" not in words):  # not "sales to date"
        ranges.append(_SERIAL_DAYS)
    elif words & {"id", "no", "number"}:
        return False
    return bool(opening) and any(low < min(opening) and max(opening) < high for low, high in ranges)


def possible_orders(text: pl.Series) -> tuple[list[str], str | None]:
    """The orders that read the most cells, and a cell on which they differ, if one does."""
    cells = _tidy(text.unique(maintain_order=True))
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


def read_dates(text: pl.Series, order: str) -> pl.Series:
    """Datetimes, with null for a cell that is no date. Cells may differ in their spelling."""
    for iso in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"):
        if (
            text.head(20).str.to_datetime(iso, strict=False).null_count()
            > text.head(20).null_count()
        ):
            continue
        dates = text.str.to_datetime(iso, time_unit="us", strict=False)
        if dates.null_count() == text.null_count() and (dates.dt.year() >= 1000).all():
            return dates
    if text.str.contains(r"^[1-7]\d{4}(\.\d+)?$").all():  # a spreadsheet's days since 1900
        seconds = ((text.cast(pl.Float64) - 25_569) * 86_400).round().cast(pl.Int64)
        return (seconds * 1_000_000).cast(pl.Datetime("us"))
    distinct = text.unique().drop_nulls()
    cells, dates = _tidy(distinct), pl.Series([None] * len(distinct), dtype=pl.Datetime("us"))
    for form in _FORMS:
        if dates.null_count() and cells.str.contains(form).any():
            dates = dates.fill_null(_read_form(cells, form, order))
    return text.replace_strict(distinct, dates, default=None, return_dtype=pl.Datetime("us"))


def read_clocks(text: pl.Series) -> pl.Series:
    parts = _tidy(text).str.extract_groups(_TIME_OF_DAY).struct.unnest()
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
    year = year + pl.when(year < 50).then(2000).when(year < 100).then(1900).otherwise(0)
    if "week" in parts.columns:
        middle, pattern = pl.col("week"), "%G-%V-%u"
    else:
        middle, pattern = pl.col("m").replace(_MONTHS | _QUARTERS), "%Y-%m-%d"
    date = pl.concat_str(year, middle, day, separator="-").str.to_date(pattern, strict=False)
    return parts.select(date.cast(pl.Datetime("us")) + _since_midnight()).to_series()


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
