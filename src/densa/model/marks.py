"""Mark each row whose prediction is in doubt: it is clipped, far from the data, or has a blank."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from densa.encoding.categories import CodeInput
from densa.encoding.cells import as_array
from densa.encoding.encoder import Encoded, Encoder, Features
from densa.encoding.numbers import NumberInput
from densa.findings import Finding, Remedy, tell
from densa.model.head import Head
from densa.model.intervals import Intervals
from densa.wording import counted, first_few, shown

# An input is outside its training range if it passes that by this share of the range's width.
_RANGE_MARGIN = 0.05
# A number is far from the data at this share of its range, if that may cost so many usual errors.
_FAR_SHARE, _FAR_ERRORS = 0.15, 2.0
_INSIDE, _OUTSIDE = np.array([[False], [True]])
_AT_LIMIT = 0.1  # of the predictions' spread
_ROWS_NAMED, _ROWS_LISTED = 10, 100_000
_MESSAGES = {
    "unexpected_blank": "cells are blank where training had none, so those predictions may be far "
    "off: {each}. Fill them in, or train on rows with such blanks too.",
    "far_from_data": "no training row has a value near these, so the predictions are guesses and "
    "their ranges are wider: {each}.",
    "clipped": "{share} of the predictions are held at an end of the training targets' range, "
    "which the tuned recipe leaves only to follow a trend: {rows}.",
}
_REMEDIES = {"clipped": Remedy("recipe", "plain", "extrapolate")}


class Mark(NamedTuple):
    code: str
    column: str  # or empty
    rows: np.ndarray  # their indices


class Marker:
    """What a model has worked out once, to mark rows at little cost."""

    def __init__(self, encoder: Encoder, head: Head, intervals: Intervals | None) -> None:
        self._encoder, self._head, inputs = encoder, head, encoder.ordinary_inputs
        self._intervals = intervals
        had_blanks = {group.column for group in encoder.code_inputs if group.has_missing}
        # A blank number is encoded as 0 and a blank level as -1, so only those need a closer look.
        self._if_blank = np.full(encoder.numbers, np.nan, np.float32)
        self._if_blank[[n for n, own in enumerate(inputs) if own.column not in had_blanks]] = 0
        places = [n for name, (n, _) in encoder.level_groups.items() if name not in had_blanks]
        self._never_blank = np.isin(np.arange(len(encoder.code_inputs)), places)
        self._ends: tuple[np.ndarray, np.ndarray] | None = None
        self._gaps: list[tuple[int, float, float]] = []
        if intervals and (widening := intervals.widening):
            (starts, ends), error = widening.spans, np.abs(intervals.errors).mean() / widening.unit
            with np.errstate(all="ignore"):
                reach = np.where(widening.slopes, _FAR_ERRORS * error / widening.slopes, np.inf)
                reach = np.maximum(reach, _FAR_SHARE * (ends[-1] - starts[0])).astype(np.float32)
            if widening.drift:  # Later rows were tested, and are what the model is for.
                reach[widening.drift.input] = np.inf
            lows, highs = ends + reach, starts - reach  # of the gaps after and before each span
            self._ends = highs[0], lows[-1]
            gaps = np.argwhere(lows[:-1] < highs[1:]).tolist()
            self._gaps = [(n, lows[gap, n], highs[gap + 1, n]) for gap, n in gaps]

    def marks(self, features: Features, rows: Encoded, outputs: np.ndarray) -> Iterator[Mark]:
        """`outputs` are the members' mean."""
        encoder, head, (numbers, codes) = self._encoder, self._head, rows
        is_marked = np.zeros(len(outputs), bool)
        for name in _columns(numbers == self._if_blank, encoder.number_inputs):
            if len(blank := np.flatnonzero(np.isnan(as_array(features.cells[name])))):
                is_marked[blank] = True  # Its stand-in may lie in a gap, but is no user's value.
                yield Mark("unexpected_blank", name, blank)
        for name in _columns((codes < 0) & self._never_blank, encoder.code_inputs):
            only_blanks = CodeInput(name, "level", has_missing=True)
            places = only_blanks.of_cells(features.cells[name], encoder.by_name[name])[0]
            if len(blank := np.flatnonzero(places == 0)):
                yield Mark("unexpected_blank", name, blank)
        # Only the few rows near a bound are worth comparing with the training ranges.
        if head.is_bounded and len(near := np.flatnonzero(head.clipped_rows(outputs, _OUTSIDE))):
            is_outside = encoder.outside(numbers[near], _RANGE_MARGIN)
            if len(clipped := near[head.clipped_rows(outputs[near], is_outside)]):
                is_marked[clipped] = True
                yield Mark("clipped", "", clipped)
        if self._ends and np.count_nonzero(is_far := self._is_far(numbers, *self._ends)):
            yield from self._far_marks(is_far & ~is_marked[:, None], outputs)

    def may_mark(self, numbers: np.ndarray, outputs: np.ndarray) -> bool:
        """False only if `marks` has none, for a row with no blank, within the training ranges."""
        if self._head.is_bounded and self._head.clipped_rows(outputs, _INSIDE)[0]:
            return True
        return bool(self._ends and np.count_nonzero(self._is_far(numbers, *self._ends)))

    def _is_far(self, numbers: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
        is_far = (numbers < lows) | (numbers > highs)
        for position, low, high in self._gaps:
            is_far[:, position] |= (low < numbers[:, position]) & (numbers[:, position] < high)
        return is_far

    def _far_marks(self, is_far: np.ndarray, outputs: np.ndarray) -> Iterator[Mark]:
        """But not for a prediction at a limit that targets do not pass, such as sales of 0."""
        own = self._intervals
        assert own is not None
        for limit in {own.floor, own.ceiling} - {None}:
            is_far[np.abs(self._head.estimates(outputs) - limit) < _AT_LIMIT * own.spread] = False
        for position in np.flatnonzero(is_far.any(axis=0)):
            name = self._encoder.number_inputs[position].column
            yield Mark("far_from_data", name, np.flatnonzero(is_far[:, position]))


def _columns(is_flagged: np.ndarray, inputs: Sequence[NumberInput | CodeInput]) -> Sequence[str]:
    if not np.count_nonzero(is_flagged):
        return ()
    return list({inputs[n].column: None for n in np.flatnonzero(is_flagged.any(axis=0)).tolist()})


def tell_of(marks: Sequence[Mark], count: int, lines: np.ndarray | None = None) -> None:
    """A finding for each kind of mark on `count` rows, counted from 1 or named by their `lines`."""
    noun = "row" if lines is None else "line"

    def numbers_of(own: Sequence[Mark]) -> list[int]:
        rows = np.unique(np.concatenate([mark.rows for mark in own]))
        return list((rows + 1 if lines is None else lines[rows]).tolist())

    def in_words(own: Sequence[Mark]) -> str:
        named = ", ".join(map(str, (numbers := numbers_of(own))[:_ROWS_NAMED]))
        if len(numbers) > _ROWS_NAMED:
            return f"{counted(len(numbers), noun)} ({named}, …)"
        return f"{noun}{'s' * (len(numbers) > 1)} {named}"

    marks = sorted(marks, key=lambda mark: mark[:2])  # The same order, however the rows were cut.
    for code in dict.fromkeys(mark.code for mark in marks):
        of_code = [mark for mark in marks if mark.code == code]
        by_column = {name: list(own) for name, own in groupby(of_code, lambda mark: mark.column)}
        each = first_few([f'"{shown(name)}" in {in_words(x)}' for name, x in by_column.items()])
        rows = numbers_of(of_code)
        share = f"{len(rows) / count * 100:.3g}%"
        message = _MESSAGES[code].format(each=each, rows=in_words(of_code), share=share)
        columns, remedy = tuple(filter(None, by_column)), _REMEDIES.get(code)
        tell(Finding(code, "warning", message, columns, remedy, rows=tuple(rows[:_ROWS_LISTED])))
