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
    texts = texts_of(features.cells[column.name], column)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(target.versions.final_weights))
    lengths = np.minimum([len(texts[row]) for row in rows], MOST_CHARACTERS)
    rows = np.sort(rows[lengths.cumsum() <= _CHARACTERS_TO_FIT])
    texts, target = [texts[row] for row in rows], target.take(rows)
    owners, hashes = hashed_ngrams(texts)
    distinct, counts = np.unique(hashes, return_counts=True)
    kept = commonest(counts, _MOST_NGRAMS)
    kept = kept[counts[kept] > 1]
    if not len(kept):
        return None
    idf = (1 + np.log(len(rows) / counts[kept])).astype(np.float32)
    model = TextModel(column.name, distinct[kept], idf, np.empty(0))
    owners, ngrams, values = model.vectors(owners, hashes)
    x = sparse_rows(values, ngrams, owners.searchsorted(np.arange(len(rows) + 1)), len(kept))

    y, own = target.y, target.versions
    if column.has_words and not _tells_of_new_levels(x, factorize(texts)[1], target):
        return None
    penalty = _TEXT_PENALTIES[holdout_errors(x, target, np.array(_TEXT_PENALTIES)).argmin()]
    # The versions that judge the text come first, as the others are in vain if it says nothing.
    first, version = np.unique(own.of_row, return_inverse=True)
    weights = np.empty((own.weights.shape[1], len(kept), y.shape[1]), np.float32)
    weights[first] = judged = ridge(x, y, own.weights[:, first], np.float32(penalty))
    scores = _beyond_base(scores_by_fit(x, judged, version), target)
    if not is_needed and evidence_of(scores, target) < LEAST_EVIDENCE:
        return None
    others = np.delete(np.arange(len(weights)), first)
    weights[others] = ridge(x, y, own.weights[:, others], np.float32(penalty))
    return replace(model, weights=weights)


def _tells_of_new_levels(x: Sparse, levels: np.ndarray, target: Target) -> bool:
    """Job titles do. The n-grams of a town's name would only tell again which level it is."""
    parts = levels % FEWEST_PARTS
    weights = target.versions.final_weights[:, None] * ~np.eye(FEWEST_PARTS, dtype=bool)[parts]
    fits = ridge(x, target.y[:, :UNITS_FOR_PENALTY], weights, BASE_PENALTY)
    scores = _beyond_base(scores_by_fit(x, fits, parts), target)
    return evidence_of(scores, target._replace(groups=levels)) > LEAST_EVIDENCE


def _beyond_base(scores: np.ndarray, target: Target) -> np.ndarray:
    """The part of the scores that the ordinary inputs do not give already."""
    base, weights = target.base, target.versions.final_weights[:, None]
    slopes = ridge(base, scores.astype(np.float32), weights, BASE_PENALTY)[0]
    return np.asarray(scores - base @ slopes)
