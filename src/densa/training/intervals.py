"""Learn a regression's intervals from its out-of-fold errors, after the members are trained.

Small networks learn the size of a row's error, each on its own folds. A row's error is then divided
by the scale from the network that did not see it, so the quantiles hold for new rows too.
"""

import math
from dataclasses import replace

import numpy as np

from densa.encoding.encoder import Encoded
from densa.engine.rows import Rows
from densa.model.intervals import Intervals, count_deviations, scale_inputs, scales_of
from densa.model.model import Member
from densa.model.recipe import MemberSettings
from densa.model.regression import Count, Regression
from densa.network.layers import Dense
from densa.network.network import Network, network_of
from densa.training.dataset import Dataset
from densa.training.encoded import EncodedData
from densa.training.ensemble import EnsembleTrainer, held_out_outputs
from densa.training.splits import Split, folds

_FOLDS, _MOST_ROWS, _MOST_QUANTILES = 3, 20_000, 1_999
# A few wild errors would otherwise be all that the networks learn.
_LARGEST_SIZE_QUANTILE = 0.99
# They are learned after the deadline, in this share of the limit.
_SHARE_OF_LIMIT, _SECONDS_AFTER_CTRL_C = 0.05, 0.5


def learn_intervals(
    dataset: Dataset,
    trainer: EnsembleTrainer,
    y: np.ndarray,
    weights: np.ndarray,
    indices: np.ndarray,
    predictions: np.ndarray,
) -> Intervals:
    """From all the training and validation rows, and `predictions` for those at the `indices`."""
    encoded, head = trainer.encoded, trainer.encoded.head
    assert isinstance(head, Regression)
    seeds = [np.random.SeedSequence([encoded.seeds[0].generate_state(1)[0], n]) for n in range(9)]
    random = np.random.default_rng(seeds.pop())
    sample = random.permutation(len(indices))[:_MOST_ROWS]
    indices, predictions = indices[sample], predictions[sample]
    actual, y, weights = y[indices], y[weights > 0], weights[indices] / weights[indices].mean()
    # Errors on rows that were trained on are too small: those of a constant stand in for them.
    errors = actual - (predictions if encoded.holds_out_rows else actual.mean())
    if whole := head.are_counts(y):
        # Without jitter, a quantile can fall among the errors of the zeros, and give a range that
        # holds no whole number.
        errors = (errors + random.uniform(-0.5, 0.5, len(errors))) / count_deviations(predictions)

    centre = float(np.median(predictions))
    spread = float(np.abs(predictions - centre).mean()) or 1.0
    inputs = Encoded(encoded.rows.numbers[indices], encoded.codes[indices])
    rows = scale_inputs(inputs, (predictions - centre) / spread)
    sizes = np.abs(errors)
    sizes = np.minimum(sizes, quantiles_of(sizes, weights, _LARGEST_SIZE_QUANTILE))
    sizes /= np.average(sizes, weights=weights) or 1
    rows = Rows(rows.numbers, sizes, weights if np.ptp(weights) else None, codes=rows.codes)

    places, thirds = np.arange(rows.count), _error_folds(dataset, indices)
    splits = [Split(np.delete(places, fold) if len(thirds) > 1 else fold, fold) for fold in thirds]
    data = EncodedData(encoded.encoder, Count("error", 0.0, 1.0), rows, splits, seeds)
    settings = [_settings(len(splits[0].train))] * len(splits)
    seconds = trainer.time_limit and _SHARE_OF_LIMIT * trainer.time_limit
    seconds = _SECONDS_AFTER_CTRL_C if trainer.interrupts.seen else seconds
    trained = EnsembleTrainer(data, settings, trainer.cores, seconds).run()

    places, scales = held_out_outputs(data, trained)
    logs, weights = np.log(scales[:, 0]), weights[places]
    trust = _trust(logs, sizes[places], weights)
    scaled = errors[places] / scales_of(trust * logs)
    effective_rows = round(weights.sum() ** 2 / (weights @ weights))
    count = min(effective_rows, _MOST_QUANTILES)
    quantiles = quantiles_of(scaled, weights, np.arange(1, count + 1) / (count + 1))
    networks = tuple(_scale_network(own.member, trust) for own in trained)
    ends = head.limits(y)
    return Intervals(networks, np.sort(quantiles), effective_rows, centre, spread, *ends, whole)


def _trust(logs: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> float:
    """The factor for the log scales that suits held-out errors best. On few rows they are noise."""
    factors = np.linspace(0, 1, 6)
    logs = factors[:, None] * (logs - np.average(logs, weights=weights))
    # The likelihood of exponential sizes, at its best overall scale, goes by this alone.
    return float(factors[(sizes / scales_of(logs) @ weights).argmin()])


def _scale_network(member: Member, trust: float) -> Network:
    *layers, last = member.logit_layers
    assert isinstance(last, Dense)
    last = replace(last, weights=last.weights * trust, bias=last.bias * trust)
    return network_of([*layers, last], "squared")


def quantiles_of(values: np.ndarray, weights: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """What a new value stays below with these chances. Of n even weights, the kth is at k/(n+1)."""
    order, rows = values.argsort(), weights.sum() ** 2 / (weights @ weights)
    weights = weights[order] * rows / weights.sum()
    return np.interp(shares, (weights.cumsum() - weights / 2 + 0.5) / (rows + 1), values[order])


def _error_folds(dataset: Dataset, indices: np.ndarray) -> list[np.ndarray]:
    """Places in the shuffled `indices`. Rows of one group or time have like errors, so they stay
    together: a network would otherwise recall a held-out row's error from its neighbours'."""
    count = min(_FOLDS, len(indices))
    if dataset.roles.time and dataset.training.groups is None:
        return [np.sort(fold) for fold in np.array_split(indices.argsort(), count)]
    if dataset.training.groups is not None and dataset.validation is None:
        groups = dataset.training.groups[indices]
        if len(np.unique(groups)) >= _FOLDS:
            return folds(indices, count, np.random.default_rng(0), stratify=False, groups=groups)
    return [np.arange(n, len(indices), _FOLDS) for n in range(count)]


def _settings(rows: int) -> MemberSettings:
    return MemberSettings(
        hidden=(32,),
        activation="silu",
        optimizer="adam",
        learning_rate=0.05,
        epochs=int(np.clip(15 * (1600 / rows) ** 0.4, 6, 20)),
        batch_size=int(np.clip(2 ** round(math.log2(rows / 32)), 32, 256)),
        loss="poisson",
        parametrisation="fan_in",
        bins=8,
        warm_up=0.1,
        beta_2=0.95,
        weight_decay=0.02,
    )
