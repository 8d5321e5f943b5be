"""Learn a regression's intervals from its out-of-fold errors, after the members are trained.

Small networks learn the size of a row's error, each on its own folds. A row's error is then divided
by the scale from the network that did not see it, so the quantiles hold for new rows too.
"""

import math
import time

import numpy as np

from densa.encoding.encoder import Encoded
from densa.engine.rows import Rows
from densa.model.head import Head
from densa.model.intervals import Intervals, count_deviations, scale_inputs, scales_of
from densa.model.recipe import MemberSettings
from densa.model.regression import Count, Regression
from densa.network.network import network_of
from densa.training.dataset import Dataset
from densa.training.encoded import EncodedData
from densa.training.ensemble import EnsembleTrainer
from densa.training.splits import Split, folds

_FOLDS, _MOST_ROWS, _MOST_QUANTILES = 3, 20_000, 1_999
# A few wild errors would otherwise be all that the networks learn.
_LARGEST_SIZE_QUANTILE = 0.99
# Targets stop at an end of their range if this share of them, and three at least, lie on it.
_PILED_UP = 0.005


def learn_intervals(
    dataset: Dataset,
    encoded: EncodedData,
    indices: np.ndarray,
    predictions: np.ndarray,
    cores: int,
    seconds: float | None,
) -> Intervals:
    """`predictions` are out of fold, for these `indices` of the training and validation rows."""
    parts = [own for own in (dataset.training, dataset.validation) if own]
    y = np.concatenate([encoded.head.values(own.y) for own in parts])
    deadline = None if seconds is None else time.monotonic() + seconds
    seeds = [np.random.SeedSequence([encoded.seeds[0].generate_state(1)[0], n]) for n in range(9)]
    random = np.random.default_rng(seeds.pop())
    sample = random.permutation(len(indices))[:_MOST_ROWS]
    indices, predictions = indices[sample], predictions[sample]
    # Errors on rows that were trained on are too small: those of a constant stand in for them.
    is_held_out = not np.array_equal(*encoded.splits[0])
    errors = y[indices] - (predictions if is_held_out else y[indices].mean())
    whole = isinstance(encoded.head, Count) and bool((y == np.round(y)).all())
    if whole:
        # Without jitter, a quantile can fall among the errors of the zeros, and give a range that
        # holds no whole number.
        errors = (errors + random.uniform(-0.5, 0.5, len(errors))) / count_deviations(predictions)

    centre = float(np.median(predictions))
    spread = float(np.abs(predictions - centre).mean()) or 1.0
    assert encoded.rows.codes is not None
    inputs = Encoded(encoded.rows.numbers[indices], encoded.rows.codes[indices])
    rows = scale_inputs(inputs, (predictions - centre) / spread)
    sizes = np.minimum(np.abs(errors), np.quantile(np.abs(errors), _LARGEST_SIZE_QUANTILE))
    rows = Rows(rows.numbers, sizes / (sizes.mean() or 1), codes=rows.codes)

    places, thirds = np.arange(rows.count), _error_folds(dataset, indices)
    splits = [Split(np.delete(places, fold) if len(thirds) > 1 else fold, fold) for fold in thirds]
    data = EncodedData(encoded.encoder, Count("error", 0.0, 1.0), rows, splits, seeds, 0.0)
    settings = [_settings(len(splits[0].train))] * len(splits)
    trained = EnsembleTrainer(data, settings, cores, deadline).run()

    held_out = [(own.member, own.data.split.validation) for own in trained]
    scaled = np.concatenate(
        [errors[fold] / scales_of(member.logits(rows, fold)[:, 0]) for member, fold in held_out]
    )
    count = min(len(scaled), _MOST_QUANTILES)
    quantiles = np.quantile(scaled, np.arange(1, count + 1) / (count + 1), method="weibull")
    networks = tuple(network_of(own.member.logit_layers, "squared") for own in trained)
    ends = _ends(y, encoded.head)
    return Intervals(networks, np.sort(quantiles), len(scaled), centre, spread, *ends, whole)


def _error_folds(dataset: Dataset, indices: np.ndarray) -> list[np.ndarray]:
    """Places in the shuffled `indices`. Rows of one group or time have like errors, so they stay
    together: a network would otherwise recall a held-out row's error from its neighbours'."""
    count = min(_FOLDS, len(indices))
    if dataset.roles.time:
        return np.array_split(indices.argsort(), count)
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


def _ends(y: np.ndarray, head: Head) -> tuple[float | None, float | None]:
    """What targets cannot pass: an end on which they pile up, or else 0 if none is negative."""
    enough = max(3, _PILED_UP * len(y))
    low, high = (float(end) if np.sum(y == end) >= enough else None for end in (y.min(), y.max()))
    if isinstance(head, Regression) and head.trend:  # It leaves the range at one end.
        if head.trend.slope < 0 and not isinstance(head, Count):
            return head.trend.floor, high
        high = None
    if isinstance(head, Count) and head.exposure:  # A longer exposure passes any highest count.
        high = None
    return 0.0 if low is None and y.min() >= 0 else low, high
