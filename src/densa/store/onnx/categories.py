"""From a column of strings to indicator numbers, as nearly as standard operators allow.

densa's own matcher fills the look-up tables, so the rules are not written a second time.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from densa.encoding.categories import level_key, loose_key
from densa.encoding.cells import MISSING_WORDS
from densa.encoding.columns import Column
from densa.encoding.inputs import CodeInput
from densa.store.onnx.graph import Graph

_NOT_LISTED = -2
_SYNONYMS = {"1.0": ("yes", "y", "true", "t"), "0.0": ("no", "n", "false", "f")}


def level_codes(graph: Graph, cells: str, group: CodeInput, column: Column) -> str:
    """(rows, 1) strings -> (rows, 1) places in the group, or -1 for none."""
    # Case counts at first: "NA" is missing, and "Na" is sodium.
    exact = _codes([*sorted(MISSING_WORDS), *column.missing_codes, *group.levels], group, column)
    spellings = [_lower_ascii(word) for level in group.levels for word in _spellings(level)]
    nothing_missing = replace(column, real_words=tuple(MISSING_WORDS), missing_codes=())
    folded = _codes(["", *spellings], group, nothing_missing)

    # A cell that is never blank keeps the string operators from returning an empty tensor.
    padded = graph.op("Concat", graph.op("Reshape", cells, [-1]), np.array(["x"], object), axis=0)
    trimmed = graph.op("Reshape", graph.op("StringSplit", padded, maxsplit=0, results=2), [-1])
    # Any other locale would have to be installed wherever the model is served.
    lowered = graph.op("StringNormalizer", trimmed, case_change_action="LOWER", locale="C")
    first = graph.look_up(trimmed, exact, _NOT_LISTED)
    second = graph.look_up(lowered, folded, len(group.levels) if group.rare else -1)
    codes = graph.op("Where", graph.op("Equal", first, _NOT_LISTED), second, first)
    return graph.op("Unsqueeze", graph.op("Slice", codes, [0], [-1]), [1])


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
