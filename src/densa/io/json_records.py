"""Read JSON records: an array of objects, or objects one after another as in JSON Lines."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import polars as pl

from densa.errors import DensaError
from densa.findings import note
from densa.io.raw_table import (
    ByteSource,
    NoRows,
    RawTable,
    check_width,
    whole_table,
    with_one_decimal_mark,
)

_BATCH_ROWS = 10_000
# What may stand around values: also comments, and the fence of text copied from a page.
FILLER = re.compile(r"(?:[\s,\ufeff\x1e]|(?:```|//|#).*)*+")

_ESCAPE = re.compile(r"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..))")

Record = dict[str, Any]


def open_json(source: ByteSource, encoding: str) -> RawTable:
    """The keys of all records are the columns; `b` of an inner object `a` is the column `a.b`."""
    with io.TextIOWrapper(source.open(), encoding) as stream:
        positions: dict[str, int] = {}
        frames, masks = [], []
        try:
            records = _records(source.name, stream.read())
            while batch := [dict(_flat(record)) for record in islice(records, _BATCH_ROWS)]:
                for key in dict.fromkeys(chain.from_iterable(batch)):
                    positions.setdefault(key, len(positions))
                check_width(source.name, len(positions))
                frame, mask = {}, {}
                for key, at in positions.items():
                    values = [row.get(key) for row in batch]
                    frame[str(at)] = column = _column(values)
                    if column.dtype == pl.String:
                        mask[str(at)] = pl.Series([type(x) in (int, float) for x in values])
                    else:
                        mask[str(at)] = column.is_not_null()
                frames.append(pl.DataFrame(frame))
                masks.append(pl.DataFrame(mask))
        except json.JSONDecodeError as error:
            raise DensaError(
                f"line {error.lineno} of {source.name} is not valid JSON, at character "
                f"{error.colno}: {error.msg.removesuffix(' at').lower()}. Mend the line."
            ) from None
        except DensaError:
            raise
        except (ValueError, RecursionError) as error:
            raise DensaError(f"cannot read {source.name} as JSON: {error}.") from None
    if not positions:
        raise NoRows(f"{source.name} has no records.")
    cells = pl.concat(frames, how="diagonal_relaxed", rechunk=True)
    is_number = pl.concat(masks, how="diagonal").fill_null(False)
    cells = cells.with_columns(
        with_one_decimal_mark(own, is_number[own.name]) for own in cells if own.dtype == pl.String
    )
    return whole_table(source.name, list(positions), cells)


def _records(name: str, text: str) -> Iterator[Record]:
    values = _values(text)
    first = list(islice(values, 2))
    if len(first) == 1 and isinstance(whole := first[0], dict):
        lists = [key for key, v in whole.items() if type(v) is list and v and type(v[0]) is dict]
        if len(lists) == 1:
            note("reading", f'read the records under "{lists[0]}"')
            first = [whole[lists[0]]]
        elif lists or all(isinstance(value, list | dict) for value in whole.values()):
            raise _not_records(name)
    for value in chain(first, values):
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise _not_records(name)
            yield record


def _values(text: str) -> Iterator[Any]:
    for escape in _ESCAPE.finditer(text):
        if escape["half"]:  # as a cut-off emoji leaves
            raise json.JSONDecodeError(f"{escape[0]} is half of a character", text, escape.start())
    decoder, end = json.JSONDecoder(), 0
    while (filler := FILLER.match(text, end)) and filler.end() < len(text):
        value, end = decoder.raw_decode(text, filler.end())
        yield value


def _not_records(name: str) -> DensaError:
    return DensaError(
        f"{name} is JSON, but not one list of records. Save it with an object for each row: "
        'in pandas, to_json(orient="records").'
    )


def _flat(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _column(values: list[Any]) -> pl.Series:
    """Numbers if all are, and otherwise the text that a CSV file would hold."""
    types = set(map(type, values)) - {type(None)}
    if not types:
        return pl.Series(values, dtype=pl.Null)
    if types <= {int, float}:
        numbers = pl.Series(values, dtype=pl.Float64 if float in types else pl.Int64, strict=False)
        if numbers.null_count() == values.count(None):  # No integer is too large.
            return numbers
    text = [
        v if v is None or isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values
    ]
    return pl.Series(text, dtype=pl.String)
