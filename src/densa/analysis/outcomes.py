"""Predictions beside the truth, kept so that metrics can go through them again and again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from densa.analysis.guesses import Guess, Labelled, Targets, decisions, hashes, targets_of
from densa.analysis.prediction import rows_at_a_time
from densa.encoding.sampling import Reservoir, sample_size
from densa.errors import DensaError
from densa.findings import warn
from densa.io.scratch import Spool
from densa.model.classification import number_labels
from densa.model.intervals import USUAL_LEVEL
from densa.model.metrics import Metric, padded
from densa.model.model import Model, Predictor
from densa.model.uncertainty import MOST_UNITS, Blocks, Outcomes, stretches
from densa.wording import counted, quoted

_HELD_BYTES = 1 << 26

Block = dict[str, np.ndarray]


class Predictions:
    """The first rows are held in memory, and the others wait on disk. Plots get a sample.

    They may come in parts, each predicted by a model of its own, or else by the `predictor`. Labels
    that no model saw follow the models' `classes`, with a probability of 0.
    """

    def __init__(self, models: Sequence[Model], predictor: Predictor | None = None) -> None:
        self.models, self._predictor, self.rows, self._bytes = models, predictor, 0, 0
        self.classes = number_labels([x for own in models for x in own.head.labels], [])[1]
        self._known, self._seen = len(self.classes), set[int]()
        self._held: list[Block] = []
        self._frames: list[tuple[pl.DataFrame, np.ndarray]] = []  # with their offsets in a sample
        self._parts: list[int] = []
        self._spool = Spool()  # Its file goes when it does.
        self._reservoir: Reservoir | None = None

    def add(self, rows: Labelled, part: int = 0) -> None:
        model = self.models[part]
        for start in range(0, len(rows.y), step := rows_at_a_time(model)):
            piece = rows.take(slice(start, start + step))
            if (estimates := piece.estimates) is None:
                estimates = (self._predictor or model).predict_estimates(piece.frame)
            block = self._block(piece, estimates, model)
            self._bytes += sum(values.nbytes for values in block.values())
            if self._bytes <= _HELD_BYTES or not self._held:
                self._held.append(block)
            else:
                self._spool.put(pl.DataFrame(block))
            self._parts.append(part)
            self.rows += len(estimates)
            self._add_to_sample(piece.frame, block["actual"])

    def targets(self, rows: Labelled, model: Model) -> Targets:
        if not self.classes:
            return targets_of(rows, rows.y.astype(np.float64), model.exposures(rows.frame))
        actual, self.classes = number_labels(rows.y.tolist(), self.classes)
        return targets_of(rows, actual, None)

    def _block(self, rows: Labelled, estimates: np.ndarray, model: Model) -> Block:
        block = self.targets(rows, model)._asdict() | {"predicted": model.head.decide(estimates)}
        if rows.groups is not None:
            block["groups"] = hashes(rows.groups)
        if self.classes:
            places = number_labels(model.head.labels, self.classes)[0]
            block["predicted"] = places[block["predicted"]]
            block["estimates"] = np.zeros((len(estimates), self._known))
            block["estimates"][:, places] = estimates
        elif model.intervals is not None:
            low, high = model.bounds(rows.frame, estimates, USUAL_LEVEL).T
            is_held = (low <= block["actual"]) & (block["actual"] <= high)
            block |= {"width": high - low, "is_held": is_held}
        return block

    def _add_to_sample(self, frame: pl.DataFrame, actual: np.ndarray) -> None:
        offsets = np.zeros(frame.height)
        if len(self._seen) < len(self.classes):  # The first row of each class is sure to be taken.
            present, firsts = np.unique(actual, return_index=True)
            offsets[firsts] = -1.0 * ~np.isin(present, list(self._seen))
            self._seen.update(present.tolist())
        self._frames.append((frame, offsets))
        size = sample_size(8 * (frame.width + len(self.classes)))
        if self._reservoir or (self.rows > size and len(self._parts) > 1):
            self._reservoir = self._reservoir or Reservoir(size)
            while self._frames:
                self._reservoir.add(*self._frames.pop(0))

    def check(self) -> None:
        """Call this after the last rows."""
        if not self.rows:
            raise DensaError("there are no rows to score. Give at least one with a target.")
        if not any(block["weights"].any() for block in self.blocks()):
            raise DensaError("every row to score has a weight of 0. Give some rows a weight.")
        if len(self.classes) > self._known:
            rows = sum(int(np.sum(block["actual"] >= self._known)) for block in self.blocks())
            tell_of_unseen(self.classes, self._known, rows, self.rows, "those count as errors")

    def blocks(self) -> Iterator[Block]:
        yield from self._held
        for frame in self._spool:
            yield {cells.name: cells.to_numpy() for cells in frame}

    def all_targets(self) -> Iterator[Targets]:
        return map(_targets_of, self.blocks())

    def outcomes(self) -> Blocks:
        """The models'."""
        return self._outcomes(lambda block, _: (block["predicted"], block.get("estimates")))

    def guessed(self, guesses: Sequence[Guess], metric: Metric) -> Blocks:
        """With a guess for each part."""

        def answers(block: Block, part: int) -> tuple[np.ndarray, np.ndarray]:
            estimates = guesses[part].estimates(_targets_of(block))
            return decisions(estimates, guesses[part].shares, metric, self.classes), estimates

        return self._outcomes(answers)

    @cached_property
    def sample(self) -> tuple[pl.DataFrame, np.ndarray]:
        """All the rows, or an even sample of them with one of each class; and their numbers."""
        if self._reservoir:
            return self._reservoir.sample()
        frames = [frame for frame, _ in self._frames]
        return pl.concat(frames, how="diagonal_relaxed"), np.arange(self.rows)

    def sample_of(self, outcomes: Blocks) -> Outcomes:
        if isinstance(outcomes, Outcomes):
            return outcomes
        numbers, parts = self.sample[1], []
        for rows in outcomes():
            parts.append(rows.take(numbers[(numbers >= 0) & (numbers < len(rows.actual))]))
            numbers = numbers - len(rows.actual)
        return _joined(parts)

    @cached_property
    def _times(self) -> np.ndarray:
        """Enough of them to cut them all into stretches."""
        step = max(1, self.rows // MOST_UNITS)
        return np.unique(np.concatenate([np.unique(b["times"])[::step] for b in self.blocks()]))

    def _outcomes(self, answers: Callable[[Block, int], Any]) -> Blocks:
        def blocks() -> Iterator[Outcomes]:
            for block, part in zip(self.blocks(), self._parts, strict=True):
                predicted, estimates = answers(block, part)
                units = [(block["groups"] % MOST_UNITS).astype(int)] if "groups" in block else []
                if len(self._times) > 2:
                    units.append(stretches(block["times"], self._times))
                chances = padded(estimates, self.classes) if self.classes else np.empty((0, 0))
                actual, weights = block["actual"], block["weights"]
                yield Outcomes(actual, predicted, weights, chances, self.classes, tuple(units))

        return blocks if self._reservoir else _joined(blocks())


def tell_of_unseen(labels: Sequence[Any], known: int, rows: int, total: int, fate: str) -> None:
    """So many of the `total` rows have `labels` past the `known` classes of a model."""
    new, classes = quoted(labels[known:]), quoted(labels[:known])
    if rows == total:
        raise DensaError(
            f"the rows to score are labelled {new}, but the model's classes are {classes}. "
            "Spell the labels as in training."
        )
    message = f"the model never saw {new} ({counted(rows, 'row')}); {fate}."
    warn("unseen_class", message, private=True)


def _joined(blocks: Iterable[Outcomes]) -> Outcomes:
    first, *others = blocks
    if not others:
        return first
    *arrays, _, units = zip(first, *others, strict=True)
    actual, predicted, weights, estimates = map(np.concatenate, arrays)
    by_kind = tuple(map(np.concatenate, zip(*units, strict=True)))
    return Outcomes(actual, predicted, weights, estimates, first.classes, by_kind)


def _targets_of(block: Block) -> Targets:
    return Targets(*(block[name] for name in Targets._fields))
