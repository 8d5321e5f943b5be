"""Monotone constraints: which columns may have one, and whether the data runs against it.

A constraint is a column's `direction`. `network/monotone.py` makes the members keep it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from densa.encoding.columns import Column
from densa.errors import DensaError
from densa.findings import note, warn
from densa.model.classification import find_class
from densa.model.head import Head
from densa.training.encoded import EncodedData
from densa.wording import by_face, listed, setting

# The data runs the other way if the errors slope against the column by so many standard errors,
# and by this share of the target's deviation for one of the column's ranks.
_EVIDENCE, _LEAST_SLOPE = 3.5, 0.04


def for_second_class(directions: Mapping[str, int], head: Head, positive: Any) -> dict[str, int]:
    """From directions for any class `positive`; or the other way, as this is its own inverse."""
    is_named = positive is not None and head.labels
    is_first = is_named and find_class(positive, head.labels, setting("positive")) == 0
    return {name: -own if is_first else own for name, own in directions.items()}


def with_directions(
    columns: Sequence[Column], directions: Mapping[str, int], head: Head
) -> tuple[Column, ...]:
    for column in columns:
        if direction := directions.get(column.name):
            _check(column, direction, head)
    return tuple(replace(own, direction=directions.get(own.name, 0)) for own in columns)


def _check(column: Column, direction: int, head: Head) -> None:
    flag = setting("increasing" if direction > 0 else "decreasing")
    if len(head.labels) > 2:
        raise DensaError(
            f'{flag} needs an amount or two classes, but "{head.name}" has {len(head.labels)} '
            "classes. If they are in order, predict their number with "
            f"{by_face(setting('task', 'regression'), 'TabularRegressor')}."
        )
    if column.is_target:
        raise DensaError(f'"{column.name}" is the target, so {flag} cannot name it too.')
    if column.holds in ("levels", "words", "dates"):
        raise DensaError(
            f'{flag} needs a column of numbers, but "{column.name}" is read as '
            f"{'text' if column.kind == 'text' else 'a ' + column.kind}. "
            "If its values are in order, write them as numbers."
        )
    if column.left_out and column.holds != "nothing":
        raise DensaError(f'{flag} names "{column.name}", which is left out: {column.left_out}.')


def check_directions(
    encoded: EncodedData, indices: np.ndarray, outputs: np.ndarray, copies: float
) -> None:
    """Out-of-fold `outputs` cannot follow a forbidden slope, so it shows in their errors."""
    head, rows, (y, weights) = encoded.head, encoded.rows, encoded.targets_at(indices)
    errors = y - (head.estimates(outputs)[:, 1] if head.labels else outputs[:, 0])
    errors = errors - np.average(errors, weights=weights)
    what = f'the probability of "{head.labels[1]}"' if head.labels else f'"{head.name}"'
    names = [number.column for number in encoded.encoder.number_inputs]
    for place in np.flatnonzero(encoded.directions):
        numbers, direction = rows.numbers[indices, place], encoded.directions[place]
        ordered = np.sort(numbers)
        ranks = ordered.searchsorted(numbers) + ordered.searchsorted(numbers, "right")
        ranks = (ranks - np.average(ranks, weights=weights)) / (ranks.std() or 1)
        against = -direction * weights * errors * ranks
        is_clear = against.sum() > _EVIDENCE * np.sqrt(copies * against @ against)
        if is_clear and against.sum() / weights.sum() > _LEAST_SLOPE * y.std():
            seen, kept = ("falls", "increasing") if direction > 0 else ("rises", "decreasing")
            warn(
                "against_constraint",
                f'in the data, {what} {seen} as "{names[place]}" grows, which the {kept} '
                "constraint forbids. The model keeps the constraint, and is less accurate for it. "
                "Check its direction.",
                names[place],
            )
    if head.labels:  # Which class is meant is easy to mistake.
        directed = {names[n]: own for n, own in enumerate(encoded.directions) if own}
        ways = [
            f"only {verb} with {listed(columns)}"
            for verb, sign in (("rise", 1), ("fall", -1))
            if (columns := [name for name in directed if directed[name] == sign])
        ]
        note("constraint", f"{what} can {', and '.join(ways)}.", *directed)
