"""Guesses that need no model: a constant, an entity's mean, a series' last value or last season."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.model.metrics import Metric, median
from densa.training.dataset import Dataset, Examples
from densa.wording import shown

_RECENT_SHARE = 0.1
# With fewer series than this, scores are uncertain only over stretches of time.
_FEWEST_SERIES = 10
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Labelled(NamedTuple):
    """Rows to score or to guess from. An array codes its values in the same way in every block.

    Rows that share one of the `groups` are not independent. `keys` tell series or entities apart,
    and come from the columns in `key_names`. `times` are given only if the rows to score are later
    than those to guess from; with the lengths of any `seasons`, they count whole steps. `estimates`
    are predictions that were made already.
    """

    frame: pl.DataFrame
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    keys: np.ndarray | None = None
    estimates: np.ndarray | None = None
    key_names: Sequence[str] = ()
    seasons: Sequence[int] = ()

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        arrays = {k: v[rows] for k, v in self._asdict().items() if isinstance(v, np.ndarray)}
        return self._replace(frame=self.frame[rows], **arrays)  # type: ignore[arg-type]


def labelled(dataset: Dataset, rows: Examples, is_later: bool = False) -> Labelled:
    """With the times, if the rows to score are later, and any series or entities."""
    structure, times, seasons = dataset.structure, None, tuple[int, ...]()
    keys, groups = structure.keys(rows.frame), rows.groups
    if keys is not None and (structure.entity or structure.count >= _FEWEST_SERIES):
        groups = keys if groups is None or structure.entity else groups
    if is_later:
        times = structure.times(rows.frame)
        if np.isnan(times).any():
            times = np.nan_to_num(times, nan=np.nanmin(structure.times(dataset.training.frame)))
        if structure.step:
            times, seasons = structure.step.indices(times), structure.step.seasons
    names = structure.series or structure.entity
    return Labelled(*rows[:3], groups, times, keys, key_names=names, seasons=seasons)


class Targets(NamedTuple):
    """What a guess may know of some rows. `actual` are amounts or class numbers, `keys` hashes."""

    actual: np.ndarray
    weights: np.ndarray
    exposures: np.ndarray
    keys: np.ndarray
    times: np.ndarray

    def take(self, rows: np.ndarray) -> "Targets":
        return Targets(*(own[rows] for own in self))

    def keys_in(self, season: int) -> np.ndarray:
        """With a season, a key stands for one series at one place in it."""
        return self.keys * _MIXER + (self.times % season).astype(np.uint64) if season else self.keys


def targets_of(rows: Labelled, actual: np.ndarray, exposures: np.ndarray | None) -> Targets:
    ones = np.ones(len(actual))
    weights, exposures, keys, times = (
        ones if own is None else own for own in (rows.weights, exposures, rows.keys, rows.times)
    )
    return Targets(actual, weights, exposures, hashes(keys), times)


def hashes(values: np.ndarray) -> np.ndarray:
    return pl.Series(values).hash().to_numpy()


class Guess(NamedTuple):
    """`estimates` are amounts or chances. A `constant` is a rate, or the classes' `shares`."""

    name: str
    estimates: Callable[[Targets], np.ndarray]
    constant: Any = None
    shares: np.ndarray = np.empty(0)


def constant_guess(
    blocks: Iterable[Targets], classes: int, metric: Metric, is_rate: bool, when: str = ""
) -> Guess:
    if classes:
        totals = np.sum([np.bincount(own.actual, own.weights, classes) for own in blocks], axis=0)
        shares = totals / totals.sum()
        return Guess("", lambda rows: np.tile(shares, (len(rows.actual), 1)), shares, shares)
    if (kind := metric.definition.guess) == "median":
        rate = median((own.actual / own.exposures, own.weights * own.exposures) for own in blocks)
    else:
        sums = [(own.weights @ own.actual, own.weights @ own.exposures) for own in blocks]
        rate = float(np.divide(*np.sum(sums, axis=0)))
    return Guess(f"the {when}{kind}{' rate' * is_rate}", lambda rows: rate * rows.exposures, rate)


def guesses_from(
    past: Targets, source: Labelled, classes: int, metric: Metric, is_rate: bool
) -> Iterator[Guess]:
    """`past` are the `source`'s targets. A row whose key is new gets a constant."""
    past = past.take(past.weights > 0)
    constant = constant_guess([past], classes, metric, is_rate)
    yield constant
    usual = "commonest class" if classes else metric.definition.guess
    names, has_keys = [f'"{shown(name)}"' for name in source.key_names], source.keys is not None
    whose = f" for each {' and '.join(names) or 'group'}" if has_keys else ""

    def by_key(name: str, rows: Targets, otherwise: Guess, season: int = 0) -> Guess:
        estimates = _looked_up(rows, otherwise, constant.shares, metric, season)
        return Guess(name + whose, estimates, shares=constant.shares)

    if source.times is None:
        yield from [by_key(f"the {usual}", past, constant)] if has_keys else []
        return
    cut = np.sort(past.times)[int((1 - _RECENT_SHARE) * (len(past.times) - 1))]
    recent = past.take(past.times >= cut)
    if not classes:
        yield (constant := constant_guess([recent], classes, metric, is_rate, "recent "))
    if has_keys:
        yield (overall := by_key(f"the {usual}", past, constant))
        yield by_key(f"the recent {usual}", recent, overall)
    yield (last := by_key("the last value", _latest(past, 0), constant))
    for season in source.seasons:
        yield by_key("last season's value", _latest(past, season), last, season)


def decisions(
    estimates: np.ndarray, shares: np.ndarray, metric: Metric, classes: Sequence[Any]
) -> np.ndarray:
    """The amounts; or the classes that do best in a metric, by their chances and their `shares`."""
    if not classes:
        return estimates
    rule, scores = metric.definition.guess, estimates * metric.by_class(classes)
    if rule == "balanced" and metric.positive is None:
        scores = estimates / (shares + 1e-9)  # A tie goes to the commonest.
    elif rule != "likeliest":
        k = metric.place(classes)
        cut = shares[k] if rule == "balanced" else 1 / (1 + (metric.goal or 1))
        scores[:, k] = np.where(estimates[:, k] >= cut, np.inf, -1)
    return np.asarray(scores.argmax(axis=1))


def _latest(past: Targets, season: int) -> Targets:
    frame = pl.DataFrame({"key": past.keys_in(season), "time": past.times})
    is_last = frame.select(pl.col("time") == pl.col("time").max().over("key"))
    last = past.take(is_last.to_series().to_numpy())
    return last._replace(weights=np.ones(len(last.actual)))


def _looked_up(
    past: Targets, otherwise: Guess, shares: np.ndarray, metric: Metric, season: int
) -> Callable[[Targets], np.ndarray]:
    """Each key's mean or median, or its classes' shares with one more row of the usual `shares`."""
    keys, places = np.unique(past.keys_in(season), return_inverse=True)
    if is_classes := metric.definition.reads != "amounts":
        values = np.tile(shares, (len(keys), 1))
        np.add.at(values, (places, past.actual), past.weights / past.weights.mean())
        values /= values.sum(axis=1, keepdims=True)
    elif metric.definition.guess == "median":
        rates = pl.DataFrame({"key": places, "rate": past.actual / past.exposures})
        values = rates.group_by("key").median().sort("key")["rate"].to_numpy()
    else:
        totals, exposures = (past.weights * own for own in (past.actual, past.exposures))
        values = np.bincount(places, totals) / np.bincount(places, exposures)

    def estimates(rows: Targets) -> np.ndarray:
        asked = rows.keys_in(season)
        at = np.minimum(keys.searchsorted(asked), len(keys) - 1)
        found: np.ndarray = values[at] if is_classes else values[at] * rows.exposures
        is_new = keys[at] != asked
        found[is_new] = otherwise.estimates(rows.take(is_new))
        return found

    return estimates
