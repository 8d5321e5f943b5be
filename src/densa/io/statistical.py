"""Read the files of Stata, SPSS and SAS with their value labels. This needs the `stats` extra."""

import io
import re
from pathlib import Path
from typing import Any

import polars as pl

from densa.errors import DensaError
from densa.findings import Remedy, note
from densa.io.raw_table import ByteSource, FileOptions, RawTable, check_width, whole_table
from densa.io.unpacking import damaged
from densa.wording import listed, setting

_DAY = 86_400  # seconds
_EPOCHS = {"Stata": -3653, "SAS": -3653, "SPSS": -141_428}  # 1960 and 1582, in days from 1970
# What a number counts, by its display format. pyreadstat knows few, and wraps durations at a day.
_UNITS = {
    "Stata": {
        "days": r"%-?t?d.*",
        "clock ms": r"%-?t[cC][Hh]{2}:MM[:S.s_ am]*",
        "ms": r"%-?t[cC].*",
        **{period: rf"%-?t{period[0]}.*" for period in ("weeks", "months", "quarters", "halves")},
    },
    "SPSS": {
        "seconds": r"[AEJS]?DATE|DATETIME|YMDHMS|(?:Q|MO|WK)YR",
        "clock": r"M?TIME",
    },
    "SAS": {
        "seconds": r"DATETIME|(?:DATE|MDY)AMPM|(?:[BE]|IS)8601D[TNZX]|NLDATM\w*?|EURDFDT"
        r"|DT(?:DATE|MONYY|WKDATX|YEAR|YYQC)",
        "days": r"DATE|(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|JULIAN"
        r"|(?:WEEK|WORD)DAT[EX]|(?:[BE]|IS)8601DA|NLDATE\w*?|EURDF(?:D[DE]|MY|W[DK]X)"
        r"|(?:YY)?WEEK[UVW]|YEAR|(?:MON|DOW)NAME",
        "clock": r"TIME(?:AMPM)?|HHMM|HOUR|MMSS|TOD|(?:[BE]|IS)8601TM|NLTIME",
    },
}
_PERIODS = {"weeks": 52, "months": 12, "quarters": 4, "halves": 2}  # in one of Stata's years
_XPORT_LINE = 80
_ZEROED = 1024  # bytes: more likely a lost end than rows with 0 in every column
_BEFORE_ROWS = {
    "read_xport": rb"(?s)HEADER RECORD\*{7}OBS(?:V8|  ) {3}HEADER RECORD.{39}",
    "read_sav": rb"(?:\xe7\x03\0\0|\0\0\x03\xe7)\0{4}",
}
# By the name of its reader in pyreadstat, each format's program and the pattern of its start.
_FORMATS = {
    "read_dta": ("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    "read_sav": ("SPSS", rb"\$FL[23]@\(#\)"),
    "read_por": ("SPSS", rb"(?s).{40}ASCII SPSS PORT FILE"),
    "read_sas7bdat": ("SAS", rb"\0{12}\xc2\xea\x81\x60"),
    "read_xport": ("SAS", rb"HEADER RECORD\*{7}LIB"),
}


def statistical_format(start: bytes) -> str | None:
    return next((reader for reader, (_, magic) in _FORMATS.items() if re.match(magic, start)), None)


def open_statistical(source: ByteSource, reader: str, options: FileOptions) -> RawTable:
    program = _FORMATS[reader][0]
    try:
        import pyreadstat
    except ImportError:
        raise DensaError(
            f"{source.name} is a {program} file, which needs the pyreadstat package. "
            'Install it with: pip install "densa[stats]"'
        ) from None
    if options.encoding and reader == "read_por":
        raise DensaError(
            f"{source.name} is an SPSS portable file, which states its own characters. "
            f"Leave out {setting('encoding')}."
        )
    how: dict[str, Any] = {"output_format": "polars", "disable_datetime_conversion": True}
    how |= {"encoding": options.encoding} if options.encoding else {}
    data, refusals = source.read(), (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
    try:
        frame, meta = getattr(pyreadstat, reader)(io.BytesIO(data), **how)
        labels = meta.variable_value_labels
        if reader == "read_sas7bdat" and (catalog := _sas_catalog(source)):
            formats = pyreadstat.read_sas7bcat(catalog, output_format="dict")[1].value_labels
            labels = {name: formats.get(key) for name, key in meta.variable_to_label.items()}
            note("reading", f"read the value labels in {catalog.name}")
    except (*refusals, ValueError, OverflowError, TypeError) as e:
        raise DensaError(
            f"cannot read the {program} file {source.name}: {str(e).rstrip('.')}. If it is "
            f"whole, name its encoding with {setting('encoding')}, or export it as CSV."
        ) from None
    if not _is_whole(data, reader, frame, meta):
        raise damaged(source.name, "a part of it is lost")
    check_width(source.name, frame.width)
    columns: list[pl.Series] = []
    unlabelled = []
    for cells in frame:
        name, column = cells.name, _narrowed(cells, meta)
        known = labels.get(name) or {}
        codes = column.drop_nulls().unique().to_list() if known else []
        count = sum(code in known for code in codes)
        # An age with a label for 99, or a scale with labels at its ends, is still a number.
        is_category = count > len(codes) / 2
        if options.categories is not None:
            is_category = count > 0 and name in options.categories
        if is_category:
            text = [known.get(code) or str(code).removesuffix(".0") for code in codes]
            column = column.replace_strict(codes, text, return_dtype=pl.String).cast(pl.Categorical)
        elif count and options.categories is None:
            unlabelled.append(name)
        elif column.dtype.is_numeric() and name not in options.numbers:
            column = _as_shown(column, program, meta.original_variable_types[name] or "")
        columns.append(column.alias(str(len(columns))))
    if unlabelled:
        message = f"kept the codes of {listed(unlabelled)}, as few of them have labels."
        remedy = Remedy("missing", None, "name any that mean missing")
        note("codes_kept", message, *unlabelled, remedy=remedy)
    return whole_table(source.name, frame.columns, pl.DataFrame(columns))


def _is_whole(data: bytes, reader: str, frame: pl.DataFrame, meta: Any) -> bool:
    """As far as pyreadstat cannot tell. xpt and por count no rows, but fill their last line."""
    if data.startswith(b"<stata_dta>"):  # Its value labels come last.
        return b"</stata_dta>" in data[-_XPORT_LINE:]
    if reader != "read_sas7bdat" and data.endswith(bytes(_ZEROED)):
        return False
    if reader == "read_por":
        return data.rstrip(b"\r\n\x1a ").endswith(b"Z")
    header = re.search(_BEFORE_ROWS[reader], data) if reader in _BEFORE_ROWS else None
    if not header:
        return True
    rows, width = data[header.end() :], sum(meta.variable_storage_width.values())
    # Text is padded with spaces, so a row that has any is never all zeros.
    if pl.String in frame.dtypes and bytes(max(width, _XPORT_LINE)) in rows:
        return False
    is_filled = len(data) % _XPORT_LINE == 0 and not rows[frame.height * width :].strip(b" ")
    return is_filled or reader != "read_xport"


def _narrowed(cells: pl.Series, meta: Any) -> pl.Series:
    """pyreadstat widens 0.1 to 0.10000000149."""
    is_float = cells.dtype.is_numeric() and meta.readstat_variable_types[cells.name] == "float"
    return cells.cast(pl.Float32).cast(pl.String).cast(pl.Float64) if is_float else cells


def _as_shown(numbers: pl.Series, program: str, display: str) -> pl.Series:
    """Dates and times of day. A duration stays a number of seconds."""
    forms = _UNITS[program].items()
    unit = next((unit for unit, form in forms if re.fullmatch(rf"(?:{form})[\d.]*", display)), None)
    if unit is None:
        return numbers
    numbers = numbers.alias("").cast(pl.Float64).fill_nan(None)
    if unit in _PERIODS:
        count, periods = _PERIODS[unit], numbers.floor().cast(pl.Int32, strict=False)
        year, part = 1960 + periods // count, periods % count
        start = pl.concat_str(year, pl.lit("-01-01")).str.to_date("%Y-%m-%d", strict=False)
        offset = pl.format("{}w", part) if count > 12 else pl.format("{}mo", part * (12 // count))
        return pl.select(start.dt.offset_by(offset)).to_series()
    seconds = numbers * _DAY if unit == "days" else numbers / 1000 if "ms" in unit else numbers
    if unit == "clock" and not seconds.is_between(0, _DAY, closed="left").all():
        return seconds
    seconds += 0 if "clock" in unit else _EPOCHS[program] * _DAY
    microseconds = (seconds * 1e6).round().cast(pl.Int64, strict=False)
    moments = microseconds.cast(pl.Datetime("us"))
    if "clock" in unit:
        return moments.dt.time()
    return moments.dt.date() if unit == "days" else moments


def _sas_catalog(source: ByteSource) -> Path | None:
    """SAS keeps value labels in a file of their own, beside the table."""
    if isinstance(source.content, bytes):
        return None
    paths = source.content.with_suffix(".sas7bcat"), source.content.with_name("formats.sas7bcat")
    return next(filter(Path.is_file, paths), None)
