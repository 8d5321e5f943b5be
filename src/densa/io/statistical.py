"""Read the files of Stata, SPSS and SAS with their value labels. This needs the `stats` extra."""

import io
import re
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from densa.errors import DensaError
from densa.io.raw_table import ByteSource, FileOptions, RawTable, check_width, whole_table
from densa.wording import listed, setting

_STATA_EPOCH = (date(1960, 1, 1) - date(1970, 1, 1)).days


class Format(NamedTuple):
    program: str
    reader: str  # in pyreadstat
    magic: bytes  # a pattern


_FORMATS = (
    Format("Stata", "read_dta", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    Format("SPSS", "read_sav", rb"\$FL[23]@\(#\)"),
    Format("SPSS", "read_por", rb".{40}ASCII SPSS PORT FILE"),
    Format("SAS", "read_sas7bdat", rb"\0{12}\xc2\xea\x81\x60"),
    Format("SAS", "read_xport", rb"HEADER RECORD\*{7}LIB"),
)


def statistical_format(start: bytes) -> Format | None:
    return next((each for each in _FORMATS if re.match(each.magic, start, re.DOTALL)), None)


def open_statistical(source: ByteSource, form: Format, options: FileOptions) -> RawTable:
    try:
        import pyreadstat
    except ImportError:
        raise DensaError(
            f"{source.name} is a {form.program} file, which needs the pyreadstat package. "
            'Install it with: pip install "densa[stats]"'
        ) from None
    how = {"output_format": "polars"} | ({"encoding": options.encoding} if options.encoding else {})
    notes: list[str] = []
    try:
        frame, meta = getattr(pyreadstat, form.reader)(io.BytesIO(source.read()), **how)
        labels = meta.variable_value_labels
        if form.reader == "read_sas7bdat" and (catalog := _sas_catalog(source)):
            formats = pyreadstat.read_sas7bcat(catalog, output_format="dict")[1].value_labels
            labels = {name: formats.get(key) for name, key in meta.variable_to_label.items()}
            notes.append(f"read the value labels in {catalog}")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as e:
        raise DensaError(
            f"cannot read the {form.program} file {source.name}: {str(e).rstrip('.')}. If it is "
            f"whole, name its encoding with {setting('encoding')}, or export it as CSV."
        ) from None
    check_width(source.name, frame.width)
    columns: list[pl.Series] = []
    unlabelled = []
    for cells in frame:
        name, column = cells.name, _as_shown(cells, meta)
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
        columns.append(column.alias(str(len(columns))))
    if unlabelled:
        notes.append(
            f"kept the codes of {listed(unlabelled)}, as few of them have labels; "
            f"{setting('missing')} names any that mean missing"
        )
    return whole_table(source.name, frame.columns, pl.DataFrame(columns), notes)


def _as_shown(cells: pl.Series, meta: Any) -> pl.Series:
    """pyreadstat knows only some of Stata's formats for days, and widens 0.1 to 0.10000000149."""
    if cells.dtype.is_numeric():
        if re.match(r"%-?t?d", meta.original_variable_types[cells.name] or ""):
            return (cells.cast(pl.Int32, strict=False) + _STATA_EPOCH).cast(pl.Date)
        if meta.readstat_variable_types[cells.name] == "float":
            return cells.cast(pl.Float32).cast(pl.String).cast(pl.Float64)
    return cells


def _sas_catalog(source: ByteSource) -> Path | None:
    """SAS keeps value labels in a file of their own, beside the table."""
    if isinstance(source.content, bytes):
        return None
    paths = source.content.with_suffix(".sas7bcat"), source.content.with_name("formats.sas7bcat")
    return next(filter(Path.is_file, paths), None)
