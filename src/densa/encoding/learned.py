"""Inputs that were learned from the target: what a text says of it, and what a level does.

`training/target/` fits them. Their arrays have a version for each set of rows that they
were fitted to, and each row names the version that it may use. A finished model has one version.
A target has one unit if it is an amount or has two classes, and otherwise several.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from densa.encoding.categories import CodeInput
from densa.encoding.cells import Cells, as_array
from densa.encoding.columns import Column
from densa.encoding.text import hashed_ngrams, texts_of

_Cells = Mapping[str, Cells]
_Columns = Mapping[str, Column]


def places_in(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of `wanted` is in a sorted array, or -1."""
    places = np.minimum(ordered.searchsorted(wanted), len(ordered) - 1)
    return np.where(ordered[places] == wanted, places, -1)


@dataclass(frozen=True, eq=False)
class TextModel:
    """A linear model on the n-grams of one column, as TF-IDF vectors of length 1."""

    column: str
    hashes: np.ndarray  # (n-grams,) sorted
    idf: np.ndarray  # (n-grams,)
    weights: np.ndarray  # (versions, n-grams, units)

    rows_at_a_time = 1 << 10

    @property
    def columns(self) -> list[str]:
        return [self.column]

    @property
    def width(self) -> int:
        return self.weights.shape[2]

    def vectors(self, rows: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, ...]:
        """From `hashed_ngrams` to a sparse matrix: each entry's row, n-gram and value."""
        ngrams = places_in(self.hashes, hashes)
        rows, ngrams = rows[ngrams >= 0], ngrams[ngrams >= 0]
        idf = self.idf[ngrams].astype(np.float64)
        return rows, ngrams, idf / np.sqrt(np.bincount(rows, idf * idf))[rows]

    def inputs(
        self, cells: _Cells, columns: _Columns, versions: np.ndarray, is_counted: np.ndarray
    ) -> np.ndarray:
        """(any, rows) versions -> (any, rows, units) scores."""
        texts = texts_of(cells[self.column], columns[self.column])
        rows, ngrams, values = self.vectors(*hashed_ngrams(texts))
        scores = np.empty((*versions.shape, self.weights.shape[2]))
        for own, version in zip(scores, versions, strict=True):
            for unit, weights in enumerate(self.weights[version[rows], ngrams].T):
                own[:, unit] = np.bincount(rows, weights * values, len(texts))
        return scores

    def only(self, version: int) -> Self:
        return replace(self, weights=self.weights[[version]])

    def is_sound(self) -> bool:
        agree = self.hashes.shape == self.idf.shape == self.weights.shape[1:2]
        return agree and bool(len(self.idf) and (self.idf > 0).all())


@dataclass(frozen=True)
class ExactValues:
    """The levels of a column of whole numbers that may be codes, in rising order."""

    column: str
    values: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.values)

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.array(self.values, np.float64)


@dataclass(frozen=True, eq=False)
class LevelModel:
    """Statistics of the levels of some columns, and of pairs of their levels.

    A term is a column, a pair or a triple. Each of its levels has a key, and the arrays have an
    entry for each key, then one of zeros for an unseen level. The columns' own keys come first.
    """

    groups: tuple[CodeInput | ExactValues, ...]
    pairs: tuple[tuple[int, ...], ...]  # and then any triples
    keys: np.ndarray  # sorted
    counts: np.ndarray  # (keys + 1,) rows; or empty, where counts are no inputs
    means: np.ndarray  # (versions, the columns' keys + 1, units), shrunk towards 0
    weights: np.ndarray  # (versions, keys + 1, units), of one linear model on all the terms

    rows_at_a_time = 1 << 15

    @property
    def columns(self) -> list[str]:
        return [group.column for group in self.groups]

    @cached_property
    def term_shares(self) -> np.ndarray:
        """(terms, groups): a term is shared equally by its columns."""
        is_in = self.key_formula[0].T > 0
        return is_in / is_in.sum(axis=1, keepdims=True)

    @cached_property
    def count_formula(self) -> np.ndarray:
        """(terms, inputs): each column's log count, and then the mean of those of its pairs."""
        count = len(self.groups)
        of_pairs = self.term_shares * (np.arange(len(self.term_shares)) >= count)[:, None]
        both = np.hstack([np.eye(len(of_pairs), count), of_pairs])
        both = both[:, both.any(axis=0) & bool(len(self.counts))]
        return both / both.sum(axis=0)

    @property
    def units(self) -> int:
        return self.weights.shape[2]

    @property
    def width(self) -> int:
        return (len(self.groups) + 1) * self.units + self.count_formula.shape[1]

    @cached_property
    def key_formula(self) -> tuple[np.ndarray, np.ndarray]:
        """A row's keys are `levels @ factors + offsets`, where an unseen level is -1."""
        count, base = len(self.groups), 1 + max(group.size for group in self.groups)
        factors = np.eye(count, count + len(self.pairs), dtype=np.int64)
        for term, pair in enumerate(self.pairs, count):
            factors[pair, term] = base ** np.arange(len(pair), dtype=np.int64)[::-1]
        span = base ** max(map(len, self.pairs), default=2)
        return factors, factors.sum(axis=0) + np.arange(factors.shape[1]) * span

    def keys_of(self, cells: _Cells, columns: _Columns) -> np.ndarray:
        """(rows, terms)"""
        levels = [levels_of(g, cells[g.column], columns[g.column]) for g in self.groups]
        factors, offsets = self.key_formula
        return np.array(levels).T @ factors + offsets

    def inputs(
        self, cells: _Cells, columns: _Columns, versions: np.ndarray, is_counted: np.ndarray
    ) -> np.ndarray:
        """(any, rows) versions -> (any, rows, inputs): the means, any counts, and the score."""
        places, count = places_in(self.keys, self.keys_of(cells, columns)), len(self.groups)
        inputs = np.empty((*versions.shape, self.width), np.float32)
        means, counts, scores = np.split(inputs, [count * self.units, -self.units], axis=2)
        for number, version in enumerate(versions[..., None]):
            means[number] = self.means[version, places[:, :count]].reshape(len(places), -1)
            scores[number] = self.weights[version, places].sum(axis=1, dtype=np.float64)
        if len(self.counts):
            logs = np.log1p(np.maximum(self.counts[places] - is_counted[:, None], 0), dtype=float)
            counts[:] = np.einsum("rt,ti->ri", logs, self.count_formula)
        return inputs

    def score_parts(self, cells: _Cells, columns: _Columns) -> np.ndarray:
        """(rows, groups, units): each column's part of a row's score."""
        terms = self.weights[0, places_in(self.keys, self.keys_of(cells, columns))]
        return np.einsum("rtu,tg->rgu", terms, self.term_shares)

    def only(self, version: int) -> Self:
        return replace(self, means=self.means[[version]], weights=self.weights[[version]])

    def is_sound(self) -> bool:
        count, first_pair = len(self.keys) + 1, self.key_formula[1][len(self.groups) :][:1]
        own_keys = [*self.keys.searchsorted(first_pair), len(self.keys)][0]
        agree = self.weights.shape[1] == count and self.counts.shape in ((0,), (count,))
        agree &= self.means.shape == (1, own_keys + 1, self.weights.shape[2])
        return agree and bool((self.counts >= 0).all())


Learned = TextModel | LevelModel


def learned_values(
    models: Sequence[Learned],
    cells: _Cells,
    columns: _Columns,
    versions: np.ndarray,
    is_counted: np.ndarray,
) -> np.ndarray:
    """(any, rows) versions -> (any, rows, inputs) of all the models, unscaled.

    A new row is not among its levels' counts, so a row that `is_counted` is taken out of them.
    """
    inputs = np.empty((*versions.shape, sum(model.width for model in models)), np.float32)
    first = 0
    for model in models:
        own, first = inputs[:, :, first : first + model.width], first + model.width
        for start in range(0, versions.shape[1], model.rows_at_a_time):
            rows = slice(start, start + model.rows_at_a_time)
            chunk = {name: cells[name][rows] for name in model.columns}
            own[:, rows] = model.inputs(chunk, columns, versions[:, rows], is_counted[rows])
    return inputs


def levels_of(group: CodeInput | ExactValues, cells: Cells, column: Column) -> np.ndarray:
    """Each row's level, or -1 if it is unseen."""
    if isinstance(group, ExactValues):
        return places_in(group.ordered, as_array(cells))
    return group.of_cells(cells, column)[0]
