"""How much wider a range is for a row unlike the training rows, whose own errors cannot show it."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from densa.encoding.cells import as_array
from densa.encoding.encoder import Encoder, Features
from densa.encoding.learned import levels_of
from densa.model.head import require

LARGEST_ID, PRIME = 2.0**53, 2**31 - 1


@dataclass(frozen=True)
class ErrorGrowth:
    """At a `horizon` past the training rows in the number input of the time, a range's variance
    has grown by this `share`."""

    input: int
    horizon: float
    share: float


@dataclass(frozen=True, eq=False)
class KnownIds:
    """A Bloom filter of a column's whole numbers, by one salted hash. It tells most new ones.

    As with any hash, whoever has the model can try a guess; one wrong guess in 30 passes too.
    """

    column: str
    salt: int  # below `PRIME`
    slots: np.ndarray  # 1 where some id falls

    def places(self, whole: np.ndarray) -> np.ndarray:
        mixed = (whole % PRIME + self.salt) % PRIME
        return np.asarray(mixed * mixed % PRIME % len(self.slots))

    def lack(self, numbers: np.ndarray) -> np.ndarray:
        whole = np.where(np.abs(numbers) < LARGEST_ID, numbers, 0).astype(np.int64)
        return np.asarray((self.slots[self.places(whole)] == 0) | (whole != numbers))


@dataclass(frozen=True, eq=False)
class Widening:
    """Further errors, which are independent of a row's usual one and of each other.

    A number input that is some distance from all of its `spans` adds an error of that distance
    times its slope. A column adds its `unknown` error where training had no such cell: a new level,
    one not among the `ids`, or a blank. Those are standard deviations, in the target's `unit`.
    `everywhere` is a share of the usual variance, for new rows that the model cannot tell.
    """

    unit: float
    spans: np.ndarray  # (starts and ends, spans, number inputs), scaled as the inputs are
    slopes: np.ndarray  # (number inputs,)
    unknown: dict[str, float]
    ids: KnownIds | None = None
    drift: ErrorGrowth | None = None
    everywhere: float = 0.0

    def applied_to(
        self,
        margins: np.ndarray,
        level: float,
        encoder: Encoder,
        features: Features,
        numbers: np.ndarray,
    ) -> np.ndarray:
        """(rows, 2) margins, of which the first is not above 0 and the second not below."""
        distances = np.full(numbers.shape, np.inf, np.float32)
        for starts, ends in zip(*self.spans, strict=True):
            np.minimum(distances, np.maximum(starts - numbers, numbers - ends), out=distances)
        np.maximum(distances, 0, out=distances)
        variances = np.square(distances * self.slopes).sum(axis=1)
        for name, error in self.unknown.items():
            variances += error**2 * self._is_unknown(name, encoder, features)
        shares = np.full(len(numbers), self.everywhere)
        if drift := self.drift:
            shares += drift.share * growth(distances[:, drift.input] / np.float64(drift.horizon))
        halves = (margins[:, 1] - margins[:, 0]) / 2
        more = np.hypot(halves * np.sqrt(shares), self.reach(level) * np.sqrt(variances))
        return np.asarray(np.hypot(margins, more[:, None]) * [-1, 1])

    def reach(self, level: float) -> float:
        """The margin for a normal error of one `unit`."""
        return self.unit * -NormalDist().inv_cdf((1 - level) / 2)

    def _is_unknown(self, name: str, encoder: Encoder, features: Features) -> np.ndarray:
        cells, column = features.cells[name], encoder.by_name[name]
        if self.ids and name == self.ids.column:
            return self.ids.lack(as_array(cells))
        if name in encoder.level_groups:
            return levels_of(encoder.level_groups[name][1].every_level, cells, column) < 0
        return np.asarray(np.isnan(as_array(cells)))

    def check(self, encoder: Encoder) -> None:
        shapes = self.spans.shape[::2], self.slopes.shape
        require(shapes == ((2, encoder.numbers), (encoder.numbers,)), "its widening misses inputs")
        is_finite = np.isfinite(self.spans).all() and np.isfinite(self.slopes).all()
        is_sound = is_finite and self.spans.shape[1] and self.everywhere >= 0
        require(is_sound, "its widening is unsound")
        held = {own.name: own.holds for own in encoder.columns if own.is_feature}
        require(all(held.get(x, "words") != "words" for x in self.unknown), "it lacks a column")
        if ids := self.ids:
            is_sound = ids.slots.ndim == 1 and ids.slots.size > 0 and 0 <= ids.salt < PRIME
            require(is_sound and held.get(ids.column) == "numbers", "its ids are unsound")
        if drift := self.drift:
            is_sound = 0 <= drift.input < encoder.numbers and drift.horizon > 0 <= drift.share
            require(is_sound, "its drift is unsound")


def growth(horizons: np.ndarray) -> np.ndarray:
    """A drift's variance, which is 1 at its horizon.

    It grows fast at first, then with the time as a random walk's does, and past the times that
    were tested with its square, as a trend's does.
    """
    return np.asarray((np.sqrt(horizons) + horizons) / 2 * np.maximum(1, horizons / 2))
