"""From the body of a request to `/invocations` to the body of its answer."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from densa.analysis.prediction import predict_blocks, predict_record
from densa.encoding.cells import AmbiguousSpelling
from densa.encoding.reader import ReadOptions
from densa.encoding.table import load_table
from densa.errors import DensaError
from densa.findings import muted
from densa.io.json_records import open_json
from densa.io.raw_table import ByteSource, FileOptions, RawTable
from densa.io.reading import open_file
from densa.model.model import Model, Predictor

JSON, CSV = "application/json", "text/csv"
_NAME = "the request"


class _Params(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    interval: float | None = None
    reasons: Annotated[int, Field(ge=0)] = 0
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None


class _Split(BaseModel):
    """As pandas writes it, with an `index` that plays no part."""

    columns: list[str | int] | None = None
    data: list[list[Any]]

    def records(self, model: Model) -> list[dict[str, Any]]:
        own = [column.name for column in model.encoder.columns if not column.is_target]
        names = own if self.columns is None else list(map(str, self.columns))
        if len(set(names)) < len(names):
            raise DensaError('two of the "columns" have the same name. Name each once.')
        for number, row in enumerate(self.data, 1):
            if len(row) != len(names):
                raise DensaError(
                    f'row {number} of "data" has {len(row)} values, not {len(names)}. '
                    'Give one for each of the "columns".'
                )
        return [dict(zip(names, row, strict=True)) for row in self.data]


class _Request(BaseModel):
    dataframe_records: list[dict[str, Any]] | None = None
    dataframe_split: _Split | None = None
    params: _Params | None = None

    @model_validator(mode="after")
    def _has_one_table(self) -> Self:
        if (self.dataframe_records is None) == (self.dataframe_split is None):
            raise ValueError('give the rows as one of "dataframe_records" and "dataframe_split"')
        return self


def invoke(model: Model, body: bytes, content_type: str) -> bytes:
    """`predictions` has the rows of `predict --json`, and `findings` those of this request."""
    with muted() as findings:
        if content_type == CSV:
            expected = tuple(column.name for column in model.encoder.columns if column.named)
            raw = open_file(ByteSource(_NAME, body), FileOptions(expected=expected))
            predictions = _predict(model, raw, _Params())
        else:
            predictions = _predict_json(model, body)
    answer = {"predictions": predictions, "findings": [own.to_dict() for own in findings]}
    return json.dumps(answer, allow_nan=False, default=str).encode()


def _predict_json(model: Model, body: bytes) -> list[dict[str, Any]]:
    try:
        request = _Request.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or _NAME
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            cause = 'the params are "interval", "reasons", "date_order" and "decimal"'
        raise DensaError(f"{place}: {cause}.") from None
    split = request.dataframe_split
    records = split.records(model) if split else request.dataframe_records
    if not records:
        return []
    if len(records) == 1 and not request.params and (row := predict_record(model, records[0])):
        return [row]
    raw = open_json(ByteSource(_NAME, json.dumps(records).encode()), "utf-8")
    return _predict(model, raw, request.params or _Params())


def _predict(model: Model, raw: RawTable, params: _Params) -> list[dict[str, Any]]:
    options = ReadOptions(date_order=params.date_order, decimal=params.decimal)
    try:
        table = load_table(raw, options, like=model.encoder.columns)
    except AmbiguousSpelling as error:
        raise DensaError(f'{error} That goes in the "params" of a JSON request.') from None
    blocks = predict_blocks(Predictor(model), [table.frame], params.interval, params.reasons)
    return [row for block in blocks for row in block.to_dicts()]
