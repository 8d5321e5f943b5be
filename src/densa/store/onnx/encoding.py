"""From a table's raw columns to a network's numbers and codes, as `Encoder.encode` does it."""

import numpy as np
import polars as pl

from densa.encoding import calendar
from densa.encoding.columns import Column
from densa.encoding.encoder import LARGEST_INPUT, Encoder
from densa.encoding.inputs import CodeInput
from densa.encoding.values import Values, without_codes
from densa.store.onnx.categories import level_codes
from densa.store.onnx.dates import code_part, number_part
from densa.store.onnx.graph import Graph
from densa.store.onnx.layers import Inputs


def encoded_columns(graph: Graph, encoder: Encoder) -> Inputs:
    """Gives the graph an input for each feature."""
    columns = {column.name: column for column in encoder.columns if column.is_feature}
    cells = {name: _cells(graph, column) for name, column in columns.items()}

    values = [
        cells[n.column] if n.part == "value" else number_part(graph, cells[n.column], n.part)
        for n in encoder.number_inputs
    ]
    places = [_places(graph, cells[g.column], g, columns[g.column]) for g in encoder.code_inputs]
    return Inputs(
        _scaled(graph, graph.op("Concat", *values, axis=1), encoder) if values else None,
        _numbered(graph, graph.op("Concat", *places, axis=1), encoder) if places else None,
        encoder.indicators,
    )


def _cells(graph: Graph, column: Column) -> str:
    cells = graph.input(column.name, object if column.kind == "category" else np.float64, 1)
    graph.facts.setdefault("kinds", {})[cells] = "time" if column.is_clock else column.kind
    if column.kind == "number":
        for code in _missing_numbers(column):
            cells = graph.op("Where", graph.op("Equal", cells, code), np.nan, cells)
    return cells


def _missing_numbers(column: Column) -> list[float]:
    if not column.missing_codes:
        return []
    typed = pl.Series(column.missing_codes).str.replace(",", ".")
    numbers = typed.cast(pl.Float64, strict=False).drop_nulls()
    kept = without_codes(Values(numbers), column.missing_codes).values
    return numbers.filter(kept.is_null()).to_list()


def _scaled(graph: Graph, values: str, encoder: Encoder) -> str:
    scaled = graph.op("Div", graph.shift(values, -encoder.centres), encoder.spreads)
    filled = graph.op("Where", graph.op("IsNaN", scaled), 0.0, scaled)
    return graph.cast(graph.op("Clip", filled, -LARGEST_INPUT, LARGEST_INPUT), np.float32)


def _places(graph: Graph, cells: str, group: CodeInput, column: Column) -> str:
    """Each row's indicator within its group, or -1."""
    if group.part == "level":
        return level_codes(graph, cells, group, column)
    if group.part in calendar.CODE_PARTS:
        return graph.op("Where", graph.op("IsNaN", cells), -1, code_part(graph, cells, group.part))
    return graph.op("Where", graph.op("IsNaN", cells), 0, -1)


def _numbered(graph: Graph, places: str, encoder: Encoder) -> str:
    """Counted through all of the groups."""
    offsets = np.cumsum([0, *(group.size for group in encoder.code_inputs[:-1])])
    return graph.op("Where", graph.op("Less", places, 0), -1, graph.op("Add", places, offsets))
