"""Which settings the recipe "best" tries, and what weight each earns out of fold."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from densa.model.head import Head
from densa.model.recipe import MemberSettings
from densa.training.schedules import DIVERGED

# The first candidates, cheap and unlike ones first. Each is some steps from the default's first
# member: a factor for a setting in `_RANGES`, or a value for any other.
_FIRST_CANDIDATES: tuple[dict[str, Any], ...] = (
    {"width": 0.5, "bins": 0, "frequencies": 0, "whitened": True},
    {"frequencies": 0, "epochs": 0.12},
    {"depth": 0, "bins": 0, "whitened": True, "optimizer": "sgd", "learning_rate": 3},
    {"depth": 0, "bins": 8, "frequencies": 0, "epochs": 0.3, "learning_rate": 0.3},
    {"depth": 1, "bins": 0, "activation": "tanh", "epochs": 0.7, "weight_decay": 3},
    {"frequency_scale": 8, "epochs": 0.5, "dropout": 0.15},
    {"bins": 4, "frequencies": 0, "epochs": 0.33, "dropout": 0.15},
    {"depth": 0, "bins": 0, "epochs": 0.3, "learning_rate": 0.3},
    {"frequencies": 0, "epochs": 0.5, "learning_rate": 0.25},
    {"bins": 1, "frequency_scale": 0.1, "dropout": 0.15},
    {"frequencies": 0, "weight_decay": 7.5},
    {"depth": 4, "bins": 8, "frequencies": 0, "activation": "relu", "dropout": 0.1},
    {"depth": 1, "width": 2, "bins": 8, "frequency_scale": 0.3, "epochs": 0.5, "dropout": 0.2},
    {"width": 0.25, "frequencies": 0, "epochs": 0.4, "learning_rate": 2, "weight_decay": 4},
    {"width": 2, "bins": 0, "activation": "relu", "dropout": 0.3},
    {"bins": 8, "activation": "relu", "epochs": 2.5, "dropout": 0.25, "weight_decay": 2.5},
    {"frequencies": 0, "epochs": 0.6, "dropout": 0.4},
    {"depth": 3, "bins": 0, "epochs": 1.5, "weight_decay": 3},
)
_RANGES: dict[str, tuple[float, float]] = {
    "width": (16, 256),
    "epochs": (2, 1000),
    "batch_size": (16, 1024),
    "learning_rate": (1e-4, 1),
    "weight_decay": (0.002, 0.5),
    "label_smoothing": (0, 0.05),
    "frequency_scale": (0.03, 20),
}
_CHOICES: dict[str, tuple[Any, ...]] = {
    "depth": (0, 1, 2, 3, 4),
    "activation": ("silu", "relu", "tanh"),
    "dropout": (0.0, 0.1, 0.25, 0.4),
    "bins": (0, 1, 4, 16, 64),
    "frequencies": (0, 4, 12),
}
_CHANGES_PER_CHILD, _FACTORS = 3, (1 / 3, 0.5, 2, 3)
_PICKS = 16
# A candidate is screened by the weight that it is given in the ensemble on trial.
_TRIAL_WEIGHT = 0.15


class Tried(NamedTuple):
    """A candidate, by its `changes` to the default's first member. Its `loss` is over the
    default's, on the rows that its `folds` held out."""

    changes: dict[str, Any]
    folds: int
    seconds: float
    loss: float
    weight: float

    @property
    def cells(self) -> list[str]:
        """The fields, as text."""
        words = (f"{name.replace('_', ' ')} {_shown(x)}" for name, x in self.changes.items())
        loss = f"{self.loss:.3f}" if math.isfinite(self.loss) else DIVERGED
        figures = [str(self.folds), f"{self.seconds:.2f}", loss]
        weight = f"{self.weight:.1%}" if self.weight else ""
        return [", ".join(words) or "the default", *figures, weight]


class Portfolio(NamedTuple):
    """What was tried, the default first; the ensemble's loss over the default's; why it ended."""

    tried: tuple[Tried, ...]
    loss: float
    reason: str

    @property
    def ranked(self) -> list[Tried]:
        return sorted(self.tried, key=lambda own: (-own.weight, -own.folds, own.loss))

    @property
    def summary(self) -> str:
        dropped = sum(own.folds < self.tried[0].folds for own in self.tried)
        kept = sum(own.weight > 0 for own in self.tried)
        return (
            f"Settings: {len(self.tried):,} tried, {dropped:,} dropped early, {kept} kept. "
            f"Stopped: {self.reason}."
        )

    def __str__(self) -> str:
        rows = [("settings", *Tried._fields[1:]), *(own.cells for own in self.ranked)]
        lines = ("{1:>5} {2:>8} {3:>8} {4:>7}  {0}".format(*row) for row in rows)
        return "\n".join([*lines, self.summary])

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"tried": [own._asdict() for own in self.tried]}


class HeldOut(NamedTuple):
    """Out-of-fold `outputs` of (candidates, rows, units), and the rows' targets and weights."""

    head: Head
    outputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        return self.head.mean_losses(outputs, self.targets, self.weights)

    def blend(self, shares: np.ndarray) -> np.ndarray:
        return np.tensordot(shares.astype(np.float32), self.outputs, 1)


def propose(
    number: int,
    default: MemberSettings,
    parents: Sequence[tuple[MemberSettings, float]],
    random: np.random.Generator,
) -> MemberSettings:
    """After the first candidates, a parent is drawn by its weight, and changed at random."""
    if number <= len(_FIRST_CANDIDATES):
        return _stepped(default, _FIRST_CANDIDATES[number - 1])
    parent, _ = parents[random.choice(len(parents), p=[weight for _, weight in parents])]
    names = [name for name in (*_RANGES, *_CHOICES) if _has_effect(name, parent)]
    names = random.choice(names, _CHANGES_PER_CHILD, replace=False).tolist()
    steps = {name: random.choice(_CHOICES.get(name, _FACTORS)).item() for name in names}
    return _stepped(parent, steps)


def _has_effect(name: str, settings: MemberSettings) -> bool:
    if name in ("width", "activation", "dropout"):
        return bool(settings.hidden)
    needs = {
        "frequencies": settings.bins,
        "frequency_scale": settings.bins and settings.frequencies,
        "label_smoothing": settings.label_smoothing,
    }
    return bool(needs.get(name, True)) and not (settings.whitened and name == "bins")


def _stepped(settings: MemberSettings, steps: dict[str, Any]) -> MemberSettings:
    values = vars(settings) | {"width": max(settings.hidden, default=64)}
    changed = dict(steps)
    for name in steps.keys() & _RANGES.keys():
        old, (low, high) = values[name], _RANGES[name]
        new = min(max(old * steps[name], low), high)
        changed[name] = round(new) if isinstance(old, int) else float(f"{new:.2g}")
    if steps.keys() & {"width", "depth"}:
        # Whole vectors of units cost no more than fewer.
        width = math.ceil(changed.pop("width", values["width"]) / 16) * 16
        changed["hidden"] = (width,) * changed.pop("depth", len(settings.hidden))
    return replace(settings, **changed)


def is_hopeless(held_out: HeldOut, shares: np.ndarray) -> bool:
    """Whether the last candidate is both worse than most of the others, which the `shares` are
    of, and no help to their ensemble."""
    ensemble = held_out.blend(np.append(shares, 0))
    trial = ensemble + _TRIAL_WEIGHT * (held_out.outputs[-1] - ensemble)
    *others, own = held_out.losses(held_out.outputs)
    return not (own <= np.median(others) or held_out.losses(trial) < held_out.losses(ensemble))


def greedy_weights(held_out: HeldOut) -> np.ndarray:
    """Each candidate's share of the picks, where each pick lowers the mean's loss the most.

    A candidate can be picked again. The first pick is candidate 0. After Caruana et al., 2004.
    """
    outputs = held_out.outputs
    picks, total = [0], outputs[0]
    for count in range(2, _PICKS + 1):
        picks.append(int(held_out.losses((total + outputs) / count).argmin()))
        total = total + outputs[picks[-1]]
    return np.bincount(picks, minlength=len(outputs)) / _PICKS


def bagged_weights(
    held_out: HeldOut, bags: int, most: int, random: np.random.Generator
) -> np.ndarray:
    """The mean of greedy weights over Bayesian bootstraps of the rows, so that a lead that rests
    on a few rows counts for little. Candidate 0 and `most` - 1 others can have any."""

    def bagged(own: HeldOut) -> np.ndarray:
        draws = random.exponential(size=(bags, len(own.weights))) if bags > 1 else [1]
        return np.mean([greedy_weights(own._replace(weights=own.weights * x)) for x in draws], 0)

    weights = bagged(held_out)
    if np.count_nonzero(weights) > most:
        kept = [0, *(1 + np.argsort(-weights[1:], kind="stable")[: most - 1])]
        weights[:] = 0
        weights[kept] = bagged(held_out._replace(outputs=held_out.outputs[kept]))
    return weights


def _shown(value: object) -> str:
    return ("x".join(map(str, value)) or "none") if isinstance(value, tuple) else str(value)
