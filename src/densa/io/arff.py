"""Read Weka's ARFF files, which declare their columns' names and types."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.io.raw_table import ByteSource, CellBlock, RawTable, Record, check_width, text_chunks

_BLOCK_CELLS = 1 << 18
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[{{}},]|[^\s,{{}}%]+""")
_MISSING = ("?", "")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
# In a Java date pattern, a letter names a field however often it is repeated, but for these runs.
_JAVA_RUNS = {"yy": "%y", "MMM": "%b", "MMMM": "%B"}
_JAVA_DATE = {"y": "%Y", "M": "%m", "d": "%d", "E": "%a", "Z": "%#z", "X": "%#z"}
_JAVA_TIME = {"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%3f", "a": "%p"}


class _Attribute(NamedTuple):
    name: str
    type: str  # numeric, nominal, string or date
    levels: tuple[str, ...] = ()
    date_format: str | None = None


def open_arff(source: ByteSource, encoding: str) -> RawTable:
    """Dense or sparse. A nominal attribute becomes an Enum, in the declared order."""
    attributes = _read_header(source.name, _statements(source, encoding))

    def blocks(as_floats: Collection[int]) -> Iterator[CellBlock]:
        statements = _statements(source, encoding)
        _read_header(source.name, statements)
        size = max(100, _BLOCK_CELLS // len(attributes))
        yield _read_block(source.name, list(islice(statements, size)), attributes)  # even if empty
        while batch := list(islice(statements, size)):
            yield _read_block(source.name, batch, attributes)

    return RawTable(source.name, [a.name for a in attributes], blocks, separator=",")


def _statements(source: ByteSource, encoding: str) -> Iterator[Record]:
    """The tokens of each line that holds more than a comment."""
    chunks = text_chunks(source, encoding, 1 << 20)
    lines = (own for chunk in chunks for own in chunk.text.split("\n")[:-1])
    for line, text in enumerate(lines, 1):
        if tokens := [token for token in _TOKEN.findall(text) if token[0] != "%"]:
            yield line, tokens


def _read_header(name: str, statements: Iterator[Record]) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for line, (keyword, *rest) in statements:
        if keyword.lower() == "@data" and attributes:
            return attributes
        if keyword.lower() == "@attribute":
            attributes.append(_read_attribute(f"line {line} of {name}", rest))
            check_width(name, len(attributes))
    raise DensaError(f"{name} needs @attribute lines and then @data, as an ARFF file.")


def _read_attribute(place: str, tokens: list[str]) -> _Attribute:
    name, declared, *rest = [*tokens, "", ""]
    name, declared = _unquote(name), declared.lower()
    if declared == "{" and "}" in rest:
        levels = map(_unquote, filter(None, _values(rest[: rest.index("}")])))
        return _Attribute(name, "nominal", tuple(dict.fromkeys(levels)))
    if declared.startswith(("numeric", "real", "integer")):
        return _Attribute(name, "numeric")
    if declared == "string":
        return _Attribute(name, "string")
    if declared == "date":
        java = _unquote(" ".join(rest).strip()) or "yyyy-MM-dd'T'HH:mm:ss"
        runs, fields = re.finditer(r"'[^']*'|([A-Za-z])\1*|.", java), _JAVA_DATE | _JAVA_TIME
        pattern = "".join(_JAVA_RUNS.get(x[0]) or fields.get(x[1], x[0].strip("'")) for x in runs)
        return _Attribute(name, "date", date_format=pattern)
    raise DensaError(f"{place}: an attribute must be numeric, string, date or a {{list}}.")


def _values(tokens: list[str]) -> list[str]:
    """Commas separate values, where there are any; otherwise spaces do."""
    if "," not in tokens:
        return tokens
    values = [""]
    for token in tokens:
        if token == ",":
            values.append("")
        else:
            values[-1] = f"{values[-1]} {token}" if values[-1] else token
    return values if values[-1] else values[:-1]


def _read_row(place: str, tokens: list[str], zeros: list[str | None]) -> list[str | None]:
    if tokens[0] != "{":
        values = _values(tokens)
        if len(values) != len(zeros):
            raise DensaError(f"{place} has {len(values)} values, not {len(zeros)}. Mend the line.")
        return [None if value in _MISSING else _unquote(value) for value in values]
    row = zeros.copy()
    pairs = [token for token in tokens if token not in ("{", ",", "}")]
    indices = pairs[::2]
    if len(pairs) % 2 or not all(i.isdecimal() and int(i) < len(row) for i in indices):
        raise DensaError(f"{place} needs pairs of an index below {len(row)} and a value.")
    for index, value in zip(indices, pairs[1::2], strict=True):
        row[int(index)] = None if value in _MISSING else _unquote(value)
    return row


def _unquote(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _split_weight(place: str, tokens: list[str]) -> tuple[list[str], float]:
    if len(tokens) <= 3 or tokens[-3] != "{" or tokens[-1] != "}":
        return tokens, 1.0
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", tokens[-2]):
        raise DensaError(f'{place} has the weight "{tokens[-2]}". Make it a number, 0 or more.')
    return tokens[:-3], float(tokens[-2])


def _read_block(name: str, statements: list[Record], attributes: list[_Attribute]) -> CellBlock:
    # What a sparse row means by leaving an attribute out.
    zeros = ["0" if own.type == "numeric" else next(iter(own.levels), None) for own in attributes]
    rows, lines, weights = [], [], []
    for line, tokens in statements:
        place = f"line {line} of {name}"
        tokens, weight = _split_weight(place, tokens)
        rows.append(_read_row(place, tokens, zeros))
        lines.append(line)
        weights.append(weight)
    text = pl.DataFrame(rows, [(str(at), pl.String) for at in range(len(zeros))], orient="row")
    columns = []
    for cells, attribute in zip(text, attributes, strict=True):
        typed = _typed(cells, attribute)
        if typed.null_count() > cells.null_count():
            at = (typed.is_null() & cells.is_not_null()).arg_true()[0]
            raise DensaError(
                f'line {lines[at]} of {name}: "{cells[at]}" is not what the header declares for '
                f'the {attribute.type} attribute "{attribute.name}". Mend one or the other.'
            )
        columns.append(typed)
    return CellBlock(pl.DataFrame(columns), np.array(lines, dtype=np.int64), np.array(weights))


def _typed(cells: pl.Series, attribute: _Attribute) -> pl.Series:
    if attribute.type == "numeric":
        return cells.cast(pl.Float64, strict=False)
    if attribute.type == "nominal":
        return cells.cast(pl.Enum(attribute.levels), strict=False)
    if attribute.date_format is None:
        return cells
    # Polars wants a whole date, so what the pattern lacks is supplied.
    pattern, suffix = attribute.date_format, ""
    for fields, filler in ((("%Y", "%y"), "1970"), (("%m", "%b", "%B"), "01"), (("%d",), "01")):
        if not any(field in pattern for field in fields):
            pattern, suffix = f"{pattern} {fields[0]}", f"{suffix} {filler}"
    try:
        return (cells + suffix).str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        return cells  # the usual spellings of dates are still read from text
