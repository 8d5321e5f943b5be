"""Class labels as users type them, matched to the classes that a model knows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from densa.errors import DensaError
from densa.model.model import Model
from densa.model.targets import Classes
from densa.wording import listed


def classes_of(model: Model) -> list[Any]:
    return model.target.classes.tolist() if isinstance(model.target, Classes) else []


def number_labels(labels: Sequence[Any], classes: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each label's place in `classes`, and those classes followed by any labels new to them."""
    known = list(classes)
    places = {_loosely(label): place for place, label in enumerate(known)}
    exact = {label: place for place, label in enumerate(known)}
    for label in dict.fromkeys(labels):
        if label not in exact:
            exact[label] = places.setdefault(_loosely(label), len(known))
            if exact[label] == len(known):
                known.append(label)
    return np.array([exact[label] for label in labels], dtype=np.intp), known


def find_class(typed: str, classes: Sequence[Any], flag: str) -> int:
    (place,), _ = number_labels([typed], classes)
    if place == len(classes):
        raise DensaError(f'{flag} names "{typed}", but the classes are {quoted(classes)}.')
    return int(place)


def quoted(labels: Sequence[Any]) -> str:
    return listed([str(label) for label in labels], most=8)


def _loosely(label: Any) -> str | float:
    """The same for 1, 1.0 and "1", and for "Yes" and " yes"."""
    text = str(label).strip().casefold()
    try:
        return text if text == "nan" else float(text)
    except ValueError:
        return text
