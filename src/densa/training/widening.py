"""Learn how a model's ranges widen: away from its rows, later in time, and for unseen entities."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from densa.encoding.cells import as_array
from densa.encoding.encoder import Encoded, Encoder
from densa.engine.rows import Rows
from densa.model.intervals import USUAL_LEVEL
from densa.model.model import Model
from densa.model.widening import LARGEST_ID, PRIME, ErrorGrowth, KnownIds, Widening, growth
from densa.training.dataset import Dataset
from densa.training.intervals import quantiles_of

# A gap between a column's values counts if it is so many times the widest that evenly spread values
# would leave, and this share of their range. Its ends are moved to a grid, to be no row's values.
_MOST_GAPS, _TIMES_EVEN, _LEAST_GAP, _GRID = 3, 2.0, 0.05, 64
# An input's effect is measured by shuffling it. Past so many inputs, all count the same.
_ROWS_SHUFFLED, _MEMBERS_ASKED, _MOST_INPUTS = 64, 2, 256
# Ranges are widened if they miss more test rows than they may, by so many standard errors. A few
# stretches or entities show little of how far others may stray, so they are then made to hold more.
_EVIDENCE, _LEVEL_OF_FEW = 1.0, 0.93
# What held in the tests is less sure to hold long after them.
_LEAST_DRIFT = 0.03
# One new id in so many passes for a known one.
_SLOTS_PER_ID = 30

FittedPart = tuple[Model, Dataset]
Kind = Literal["later", "unseen"]  # of new rows


def learn_widening(model: Model, sample: Encoded, unit: float) -> Widening:
    """From training rows in random order. `unit` is the size of the predictions' variation."""
    encoder, numbers = model.encoder, sample.numbers
    inputs = encoder.ordinary_inputs
    own = range(bool(model.head.offset), len(inputs))  # The head knows what an offset does.
    gaps = {group.column for group in encoder.code_inputs if group.part == "gap"}
    slopes, unknown = np.zeros(encoder.numbers), dict[str, float]()
    if len(own) + len(encoder.level_groups) > _MOST_INPUTS:
        effects = np.full(len(own), len(own or [1]) ** -0.5)
    else:
        effects, of_levels = np.split(_effects(model, sample, own) / unit, [len(own)])
        unknown = dict(zip(encoder.level_groups, of_levels.tolist(), strict=True))
        for position, effect in zip(own, effects.tolist(), strict=True):
            if (name := inputs[position].column) not in gaps:
                unknown[name] = math.hypot(unknown.get(name, 0), effect)
    deviations = numbers[:, own].std(axis=0, dtype=np.float64)
    slopes[own] = effects / np.where(deviations > 0, deviations, np.inf)
    return Widening(unit, _spans(encoder, numbers, gaps), slopes, unknown)


def _effects(model: Model, sample: Encoded, positions: range) -> np.ndarray:
    """How far predictions vary with each of these number inputs, and then with each category."""
    encoder, count = model.encoder, min(len(sample.numbers), _ROWS_SHUFFLED)
    owners = np.array([own.column for own in encoder.number_inputs], object)
    tries = 1 + len(positions) + len(encoder.level_groups)
    numbers, codes = (np.repeat(own[None, :count], tries, axis=0) for own in sample)
    others = Encoded(*(np.roll(own[:count], 1, axis=0) for own in sample))
    for number, position in enumerate(positions, 1):
        numbers[number, :, position] = others.numbers[:, position]
    for number, (name, (place, _)) in enumerate(encoder.level_groups.items(), 1 + len(positions)):
        codes[number, :, place] = others.codes[:, place]
        numbers[number][:, owners == name] = others.numbers[:, owners == name]
    rows = Rows(np.concatenate(numbers), codes=np.concatenate(codes))
    outputs = replace(model, members=model.members[:_MEMBERS_ASKED]).mean_outputs(rows)
    predictions = model.head.estimates(outputs).reshape(tries, count)
    # Two draws differ by sqrt(2) deviations.
    return np.asarray(np.hypot.reduce(predictions[1:] - predictions[0], 1) / math.sqrt(2 * count))


def _spans(encoder: Encoder, numbers: np.ndarray, with_blanks: set[str]) -> np.ndarray:
    """Each input's range in training, cut at its widest gaps. Any spare spans repeat an end."""
    inputs, count = encoder.number_inputs, len(numbers)
    ends = np.array([(own.low, own.high) for own in inputs]).reshape(-1, 2).T
    low, high = ((ends - encoder.centres) / encoder.spreads).clip(-1e6, 1e6)
    # A blank is encoded as 0, which must not lie in a gap.
    blanks = np.where([own.column in with_blanks for own in inputs], 0, low)
    values = np.sort(np.vstack([numbers, blanks, low, high], dtype=np.float32), axis=0)
    steps, width = np.diff(values, axis=0), np.where(high > low, high - low, 1)
    widest = np.argpartition(-steps, _MOST_GAPS - 1, axis=0)[:_MOST_GAPS]
    below, above = (np.take_along_axis(values, widest + side, axis=0) for side in (0, 1))
    is_gap = above - below > width * max(_LEAST_GAP, _TIMES_EVEN * math.log(count) / count)
    cell = width / _GRID
    stops = np.where(is_gap, low + np.ceil((below - low) / cell) * cell, high)
    starts = np.where(is_gap, low + np.floor((above - low) / cell) * cell, high)
    spans = np.sort([np.vstack([low, starts]), np.vstack([stops, high])], axis=1)
    return np.ascontiguousarray(spans, np.float32)


def widened(model: Model, dataset: Dataset, parts: Mapping[Kind, Sequence[FittedPart]]) -> Model:
    """With ranges that would have held the `parts`' test rows, which their models had not seen."""
    if model.intervals is None or (widening := model.intervals.widening) is None:
        return model
    if later := parts.get("later"):
        widening = _for_later_rows(widening, model.encoder, dataset, later)
    if unseen := parts.get("unseen"):
        widening = _for_unseen_entities(widening, model.encoder, dataset, unseen)
    return replace(model, intervals=replace(model.intervals, widening=widening))


def _for_later_rows(
    widening: Widening, encoder: Encoder, dataset: Dataset, parts: Sequence[FittedPart]
) -> Widening:
    structure, aheads = dataset.structure, []
    for _, part in parts:
        assert part.test is not None
        last = np.nanmax(structure.times(part.training.frame))
        aheads.append(np.fmax(structure.times(part.test.frame) - last, 0))
    if not (horizon := float((ahead := np.concatenate(aheads)).mean())):
        return widening
    share = _variance_to_add(parts, lambda h: h * np.sqrt(growth(ahead / horizon)), _LEVEL_OF_FEW)
    for position, number in enumerate(encoder.ordinary_inputs):
        if number.column == structure.time and number.part in ("trend", "days", "value"):
            drift = ErrorGrowth(position, horizon / number.spread, max(share, _LEAST_DRIFT))
            return replace(widening, drift=drift)
    return replace(widening, everywhere=widening.everywhere + share)


def _for_unseen_entities(
    widening: Widening, encoder: Encoder, dataset: Dataset, parts: Sequence[FittedPart]
) -> Widening:
    name = dataset.structure.id or ""
    column = encoder.by_name.get(name)
    if column and column.is_feature and column.holds == "numbers":
        ids = np.unique(as_array(encoder.read(dataset.training.frame, quietly=True).cells[name]))
        if not np.any((ids := ids[np.abs(ids) < LARGEST_ID]) % 1):
            salt = zlib.crc32(ids.tobytes()) % PRIME
            known = KnownIds(name, salt, np.zeros(_SLOTS_PER_ID * len(ids) + 1, np.uint8))
            known.slots[known.places(ids.astype(np.int64))] = 1
            widening = replace(widening, ids=known)
    if not widening.ids and name not in encoder.level_groups:
        share = _variance_to_add(parts, lambda halves: halves, _LEVEL_OF_FEW)
        return replace(widening, everywhere=widening.everywhere + share)
    more = _variance_to_add(parts, lambda _: widening.reach(USUAL_LEVEL), USUAL_LEVEL)
    # The parts' ranges had the like of this for a new level already, but none for a new number.
    error = math.sqrt(more + (0 if widening.ids else widening.unknown.get(name, 0)) ** 2)
    return replace(widening, unknown=widening.unknown | {name: error})


def _variance_to_add(
    parts: Sequence[FittedPart], unit_of: Callable[[np.ndarray], np.ndarray | float], level: float
) -> float:
    """What the squared margins of the test rows lack, in a unit made from their half widths."""
    found = []
    for model, part in parts:
        assert part.test is not None and model.intervals is not None
        frame, y, weights = part.test[:3]
        predictions = model.predict_estimates(frame)
        low, high = model.margins(frame, predictions, USUAL_LEVEL).T
        errors = model.head.values(y) - predictions
        sizes = np.maximum(np.abs(errors) - model.intervals.whole / 2, 0)  # Counts are rounded.
        own = np.ones(len(y)) if weights is None else weights
        found.append([sizes, np.where(errors > 0, high, -low), (high - low) / 2, own])
    sizes, margins, halves, weights = np.concatenate(found, axis=1)
    units = np.broadcast_to(unit_of(halves), len(sizes))
    if not (is_used := (weights > 0) & (units > 0)).any():
        return 0.0
    sizes, margins = (own[is_used] / units[is_used] for own in (sizes, margins))
    weights = weights[is_used]
    error = math.sqrt(USUAL_LEVEL * (1 - USUAL_LEVEL) * (weights @ weights)) / weights.sum()
    if np.average(sizes <= margins, weights=weights) > USUAL_LEVEL - _EVIDENCE * error:
        return 0.0
    return max(float(quantiles_of(sizes**2 - margins**2, weights, level)), 0.0)
