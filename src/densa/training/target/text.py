"""Score a text column by a ridge regression on its n-grams."""

from dataclasses import replace

import numpy as np

from densa.encoding.cells import factorize
from densa.encoding.columns import Column
from densa.encoding.encoder import Features
from densa.encoding.learned import TextModel
from densa.encoding.text import MOST_CHARACTERS, hashed_ngrams, texts_of
from densa.training.target.folds import (
    BASE_PENALTY,
    FEWEST_PARTS,
    LEAST_EVIDENCE,
    UNITS_FOR_PENALTY,
    Target,
    commonest,
    evidence_of,
    holdout_errors,
)
from densa.training.target.ridge import Sparse, ridge, scores_by_fit, sparse_rows

_TEXT_PENALTIES = (0.3, 1.0, 3.0)
_MOST_NGRAMS, _CHARACTERS_TO_FIT = 100_000, 4_000_000


def fit_text(
    column: Column, features: Features, target: Target, is_needed: bool
) -> TextModel | None:
    name, versions = column.name, target.versions
    texts = texts_of(features.cells[name], column)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(versions.weights[:, versions.final]))
    lengths = np.minimum([len(texts[row]) for row in rows], MOST_CHARACTERS)
    rows = np.sort(rows[lengths.cumsum() <= _CHARACTERS_TO_FIT])
    owners, hashes = hashed_ngrams([texts[row] for row in rows])
    distinct, counts = np.unique(hashes, return_counts=True)
    kept = commonest(counts, _MOST_NGRAMS)
    kept = kept[counts[kept] > 1]
    if not len(kept):
        return None
    idf = (1 + np.log(len(rows) / counts[kept])).astype(np.float32)
    model = TextModel(name, distinct[kept], idf, np.empty(0))
    owners, ngrams, values = model.vectors(owners, hashes)
    x = sparse_rows(values, ngrams, owners.searchsorted(np.arange(len(rows) + 1)), len(kept))

    y = target.y[rows]
    own = replace(versions, parts=versions.parts[rows], weights=versions.weights[rows])
    if column.has_words and not _tells_of_new_levels(x, [texts[row] for row in rows], target, rows):
        return None
    penalty = _TEXT_PENALTIES[holdout_errors(x, y, own, np.array(_TEXT_PENALTIES)).argmin()]
    # The versions that judge the text come first, as the others are in vain if it says nothing.
    first, version = np.unique(own.of_row, return_inverse=True)
    weights = np.empty((own.weights.shape[1], len(kept), y.shape[1]), np.float32)
    weights[first] = judged = ridge(x, y, own.weights[:, first], np.float32(penalty))
    scores = _beyond_base(scores_by_fit(x, judged, version), target, rows)
    if not is_needed and evidence_of(scores, target, rows) < LEAST_EVIDENCE:
        return None
    others = np.delete(np.arange(len(weights)), first)
    weights[others] = ridge(x, y, own.weights[:, others], np.float32(penalty))
    return replace(model, weights=weights)


def _tells_of_new_levels(x: Sparse, texts: list[str], target: Target, rows: np.ndarray) -> bool:
    """Job titles do. The n-grams of a town's name would only tell again which level it is."""
    levels, versions = np.zeros(len(target.y), int), target.versions
    levels[rows] = factorize(texts)[1]
    parts = levels[rows] % FEWEST_PARTS
    weights = (
        versions.weights[rows, versions.final, None] * ~np.eye(FEWEST_PARTS, dtype=bool)[parts]
    )
    fits = ridge(x, target.y[rows, :UNITS_FOR_PENALTY], weights, BASE_PENALTY)
    scores = _beyond_base(scores_by_fit(x, fits, parts), target, rows)
    return evidence_of(scores, target._replace(groups=levels), rows) > LEAST_EVIDENCE


def _beyond_base(scores: np.ndarray, target: Target, rows: np.ndarray) -> np.ndarray:
    """The part of these rows' scores that the ordinary inputs do not give already."""
    base, weights = target.base[rows], target.versions.weights[rows, target.versions.final, None]
    return np.asarray(
        scores - base @ ridge(base, scores.astype(np.float32), weights, BASE_PENALTY)[0]
    )
