"""From a table's raw columns to a network's numbers and codes, as `Encoder.encode` does it."""

import shlex
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from densa.encoding import dates
from densa.encoding.categories import CodeInput, level_key, loose_key
from densa.encoding.cells import MISSING_WORDS
from densa.encoding.columns import Column
from densa.encoding.encoder import LARGEST_INPUT, Encoder
from densa.encoding.learned import ExactValues, LevelModel, TextModel
from densa.encoding.level_hash import FORMS, PRIME, LevelHash
from densa.encoding.numbers import missing_numbers
from densa.errors import DensaError
from densa.model.onnx.graph import Graph
from densa.model.onnx.layers import Inputs
from densa.wording import by_face, listed

_NOT_LISTED = -2
_SYNONYMS = {"1.0": ("yes", "y", "true", "t"), "0.0": ("no", "n", "false", "f")}
# A period in days, and a phase in turns. Some runtimes have no cosine of doubles.
_PERIODIC_PARTS = {
    "year_sin": (dates.YEAR, 0.0),
    "year_cos": (dates.YEAR, 0.25),
    "day_sin": (1.0, 0.0),
    "day_cos": (1.0, 0.25),
}


def input_cells(graph: Graph, encoder: Encoder) -> dict[str, str]:
    """Gives the graph an input for each feature."""
    if texts := [own.column for own in encoder.learned if isinstance(own, TextModel)]:
        flags = " ".join(f"--drop {shlex.quote(name)}" for name in texts)
        raise DensaError(
            f"the model reads {listed(texts, len(texts))} as text, which an ONNX graph cannot do. "
            + by_face(
                f"Train again with {flags}.", f"Drop that from X, as {flags} does, and refit."
            )
        )
    return {own.name: _cells(graph, own) for own in encoder.columns if own.is_feature}


def encoded_columns(graph: Graph, encoder: Encoder, cells: dict[str, str]) -> Inputs:
    op, columns, numbers, codes = graph.op, encoder.by_name, None, None
    values = [_number_part(graph, cells[own.column], own.part) for own in encoder.ordinary_inputs]
    for model in encoder.learned:
        assert isinstance(model, LevelModel)
        values += _level_inputs(graph, model, cells, columns)
    if values:
        centred = graph.shift(op("Concat", *values, axis=1), -encoder.centres)
        scaled = op("Div", centred, encoder.spreads)
        filled = op("Where", op("IsNaN", scaled), 0.0, scaled)
        numbers = graph.cast(op("Clip", filled, -LARGEST_INPUT, LARGEST_INPUT), np.float32)
    if each := [_places(graph, cells[g.column], g, columns[g.column]) for g in encoder.code_inputs]:
        places, offsets = op("Concat", *each, axis=1), encoder.offsets.astype(np.int64)
        codes = op("Where", op("Less", places, 0), -1, op("Add", places, offsets))
    return Inputs(numbers, codes, encoder.indicators)


def _cells(graph: Graph, column: Column) -> str:
    cells = graph.input(column.name, object if column.holds == "levels" else np.float64, 1)
    graph.facts.setdefault("kinds", {})[cells] = "time" if column.is_clock else column.kind
    if column.holds == "numbers":
        for code in missing_numbers(column.missing_codes):
            cells = graph.op("Where", graph.op("Equal", cells, code), np.nan, cells)
    return cells


def _places(graph: Graph, cells: str, group: CodeInput, column: Column) -> str:
    """Each row's indicator within its group, or -1."""
    if group.part == "level":
        return level_codes(graph, cells, group, column)
    if group.part == "gap":
        return graph.op("Where", graph.op("IsNaN", cells), 0, -1)
    rate, shift, names = dates.CYCLES[group.part]
    steps = graph.op("Floor", graph.op("Add", graph.op("Mul", cells, rate), shift))
    # Whole numbers, since the remainder of doubles is negative before 1970.
    places = graph.op("Mod", graph.cast(steps, np.int64), len(names))
    return graph.op("Where", graph.op("IsNaN", cells), -1, places)


def _number_part(graph: Graph, days: str, part: str) -> str:
    if part in ("value", "days", "trend"):
        return days
    period, phase = _PERIODIC_PARTS[part]
    turns = graph.op("Add", graph.op("Div", days, period), phase)
    return graph.op("Sin", graph.op("Mul", turns, 2 * np.pi))


def _level_inputs(
    graph: Graph, model: LevelModel, cells: dict[str, str], columns: dict[str, Column]
) -> list[str]:
    """As `LevelModel.inputs`. The place -1, of a key that is not known, gathers the last entry."""
    levels = [
        _exact_codes(graph, cells[group.column], group)
        if isinstance(group, ExactValues)
        else level_codes(graph, cells[group.column], group, columns[group.column])
        for group in model.groups
    ]
    factors, offsets = model.key_formula
    keys = graph.op("MatMul", graph.op("Concat", *levels, axis=1), factors)
    places = _places_among(graph, graph.op("Add", keys, offsets), model.keys.tolist())

    def gathered(array: np.ndarray, at: str) -> str:
        return graph.cast(graph.op("Gather", array, at), np.float64)

    means = gathered(model.means[0], graph.op("Slice", places, [0], [len(levels)], [1]))
    inputs = [graph.op("Flatten", means, axis=1)]
    if len(model.counts):
        logs = gathered(np.log1p(model.counts), places)
        inputs.append(graph.op("MatMul", logs, model.count_formula))
    return [*inputs, graph.op("ReduceSum", gathered(model.weights[0], places), [1], keepdims=0)]


def _exact_codes(graph: Graph, numbers: str, group: ExactValues) -> str:
    whole = graph.cast(numbers, np.int64)
    is_whole = graph.op("Equal", graph.cast(whole, np.float64), numbers)
    return graph.op("Where", is_whole, _places_among(graph, whole, group.values), -1)


def _places_among(graph: Graph, wanted: str, keys: Iterable[int]) -> str:
    return graph.look_up(wanted, {key: place for place, key in enumerate(keys)})


def level_codes(graph: Graph, cells: str, group: CodeInput, column: Column) -> str:
    """(rows, 1) strings -> (rows, 1) places in the group, or -1 for none.

    densa's own matcher fills the look-up tables, so its rules are not written a second time.
    """
    # Case counts at first: "NA" is missing, and "Na" is sodium.
    plain = group.plain_levels[: len(group.levels)]
    exact = _codes([*sorted(MISSING_WORDS), *column.missing_codes, *plain], group, column)
    spellings = [_lower_ascii(word) for level in plain for word in _spellings(level)]
    nothing_missing = replace(column, real_words=tuple(MISSING_WORDS), missing_codes=())
    folded = _codes(["", *spellings], group, nothing_missing)

    # A cell that is never blank keeps the string operators from returning an empty tensor.
    padded = graph.op("Concat", graph.op("Reshape", cells, [-1]), np.array(["x"], object), axis=0)
    trimmed = graph.op("Reshape", graph.op("StringSplit", padded, maxsplit=0, results=2), [-1])
    # Any other locale would have to be installed wherever the model is served.
    lowered = graph.op("StringNormalizer", trimmed, case_change_action="LOWER", locale="C")
    first = graph.look_up(trimmed, exact, _NOT_LISTED)
    second = graph.look_up(lowered, folded, len(group.levels) if group.rare else -1)
    if group.hashing and (hashed := group.levels[len(plain) :]):
        by_hash = {int(level[1:], 16): place for place, level in enumerate(hashed, len(plain))}
        places = graph.look_up(_hashes(graph, trimmed, group.hashing), by_hash)
        second = graph.op("Where", graph.op("Less", places, 0), second, places)
    codes = graph.op("Where", graph.op("Equal", first, _NOT_LISTED), second, first)
    return graph.op("Unsqueeze", graph.op("Slice", codes, [0], [-1]), [1])


def _hashes(graph: Graph, cells: str, hashing: LevelHash) -> str:
    """As `LevelHash.hashes`. No operator gives a string's characters, so a regular expression
    reads each bit of the symbol in each place."""
    symbols, classes = hashing.symbols, []
    for bit in range(max(symbols.values()).bit_length()):
        # A character that is not listed is symbol 1, so the lowest bit's class is negated.
        members = [x for x, symbol in symbols.items() if (symbol >> bit & 1) == (bit > 0)]
        classes.append("^" * (bit == 0) + "".join(f"\\x{{{ord(x):x}}}" for x in members))
    column, places = graph.op("Unsqueeze", cells, [1]), range(hashing.length + 1)
    patterns = [f"(?s).{{{place}}}[{own}].*" for place in places for own in classes]
    bits = [graph.op("RegexFullMatch", column, pattern=pattern) for pattern in patterns]
    forms = (hashing.forms[:, None] << np.arange(len(classes))[:, None]).reshape(-1, FORMS)
    sums = graph.op("MatMul", graph.cast(graph.op("Concat", *bits, axis=1), np.int64), forms)
    values = graph.op("Mod", sums, PRIME)
    squares = graph.op("Mul", values, values)
    return graph.flatten(graph.op("MatMul", squares, np.ones((FORMS, 1), np.int64)))


def _codes(cells: Iterable[str], group: CodeInput, column: Column) -> dict[str, int]:
    distinct = list(dict.fromkeys(cells))
    return dict(zip(distinct, group.of_cells(pl.Series(distinct), column)[0].tolist(), strict=True))


def _spellings(level: str) -> Iterator[str]:
    """The likely ways to write a level that lowering A to Z does not make the same."""
    key, loose = level_key(level), loose_key(level)
    for word in (level.strip(), key, key.upper(), key.title(), key.capitalize(), level.lower()):
        yield from (word, unicodedata.normalize("NFD", word))
    yield from (f"{key}.", loose, loose.removesuffix(".0"), *_SYNONYMS.get(loose, ()))


def _lower_ascii(text: str) -> str:
    return text.encode().lower().decode()
