"""Columns of the Arrow types that Polars lacks, as the text that a CSV file would hold."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

# By pyarrow's names, the types that Polars takes as they are.
_PLAIN: tuple[str, ...] = ("int", "uint", "float", "double", "bool", "null")
_PLAIN += ("string", "large_string", "date32", "time", "duration")
# NumPy's unit for each frequency whose periods pandas numbers as NumPy does.
_PERIOD_UNITS = {unit: unit for unit in ("Y", "M", "D", "h", "s", "ms", "us", "ns")}
_PERIOD_UNITS |= {"A": "Y", "H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us"}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
EXTENSION_TYPES: Any = getattr(pl, "BaseExtension", ())  # An older Polars has none.


def from_arrow(cells: Any) -> pl.Series:
    """From a pyarrow array, of any type."""
    arrow_type = cells.type
    if (zone := getattr(arrow_type, "tz", None)) is not None:
        instants = pl.Series(cells.to_numpy(zero_copy_only=False).astype("M8[us]"))
        with suppress(pl.exceptions.PolarsError):
            return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    elif (name := getattr(arrow_type, "extension_name", "")).startswith("pandas."):
        storage = pl.Series(cells.cast(arrow_type.storage_type))
        return from_storage(storage, name, arrow_type.__arrow_ext_serialize__())
    elif str(arrow_type).startswith("decimal"):
        numbers = [None if x is None else float(x) for x in cells.to_pylist()]
        return pl.Series(numbers, dtype=pl.Float64)
    elif str(arrow_type).startswith(_PLAIN):
        return pl.Series(cells)
    values = [
        value.decode(errors="replace") if isinstance(value, bytes) else value
        for value in cells.to_pylist()
    ]
    text = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    return text.cast(pl.Categorical) if hasattr(arrow_type, "index_type") else text


def extension_of(field: Any) -> tuple[str, bytes] | None:
    """A pyarrow field's extension type and its metadata, whether or not that type is registered."""
    if name := getattr(field.type, "extension_name", ""):
        return name, getattr(field.type, "__arrow_ext_serialize__", bytes)()
    stored = field.metadata or {}
    name = stored.get(b"ARROW:extension:name", b"").decode()
    return (name, stored.get(b"ARROW:extension:metadata", b"")) if name else None


def without_extension(cells: pl.Series) -> pl.Series:
    dtype: Any = cells.dtype
    if not isinstance(dtype, EXTENSION_TYPES):
        return cells
    storage = cells.ext.storage()
    return from_storage(storage, dtype.ext_name(), dtype.ext_metadata()).alias(cells.name)


def from_storage(storage: pl.Series, name: str, metadata: str | bytes) -> pl.Series:
    """Periods and intervals as pandas prints them; any other type as it is stored."""
    if name == "pandas.period":
        text = _periods(storage.fill_null(0).to_numpy(), json.loads(metadata)["freq"])
    elif name == "pandas.interval":
        closed = json.loads(metadata)["closed"]
        opening, closing = "(["[closed in ("left", "both")], ")]"[closed in ("right", "both")]
        ends = zip(*storage.struct.unnest(), strict=True)
        text = [f"{opening}{left}, {right}{closing}" for left, right in ends]
    else:
        return storage
    return pl.select(pl.when(storage.is_not_null()).then(pl.Series(text, dtype=pl.String)))[:, 0]


def _periods(ordinals: np.ndarray, frequency: str) -> list[str]:
    """Period 0 is the one that holds 1 January 1970; but week 1 ends on 4 to 10 January."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    unit = unit.removesuffix("E")
    if unit == "Q":
        return [f"{1970 + number // 4}Q{number % 4 + 1}" for number in ordinals.tolist()]
    if unit == "W":
        ends = (7 * ordinals + _WEEKDAYS.index(anchor or "SUN") - 4).astype("M8[D]")
        return [f"{end - 6}/{end}" for end in ends]
    if unit == "B":
        return np.busday_offset(np.datetime64("1970-01-01"), ordinals).astype(str).tolist()
    return ordinals.astype(f"M8[{_PERIOD_UNITS.get(unit, 'ns')}]").astype(str).tolist()
