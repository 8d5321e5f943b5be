"""Class labels that JSON cannot hold, such as dates and intervals, to and from a model file."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from typing import Any
from uuid import UUID

import numpy as np

from densa.findings import warn
from densa.model.head import require


def _from_pandas(name: str, *keywords: str) -> Callable[..., Any]:
    def build(*parts: Any) -> Any:
        return getattr(import_module("pandas"), name)(**dict(zip(keywords, parts, strict=True)))

    return build


def _iso(label: Any) -> list[str]:
    return [label.isoformat()]


# By a type's name: how to take a label apart, and how to build it again. A file can name no other.
_TYPES: dict[str, tuple[Callable[[Any], Any], Callable[..., Any]]] = {
    "date": (_iso, date.fromisoformat),
    "time": (_iso, time.fromisoformat),
    "datetime": (_iso, datetime.fromisoformat),
    "timedelta": (lambda x: [x.days, x.seconds, x.microseconds], timedelta),
    "Decimal": (lambda x: [str(x)], Decimal),
    "Fraction": (Fraction.as_integer_ratio, lambda above, below: Fraction(above, below)),
    "UUID": (lambda x: [x.hex], UUID),
    "bytes": (lambda x: [x.hex()], bytes.fromhex),
    "tuple": (list, lambda *parts: parts),
    "Timestamp": (_iso, _from_pandas("Timestamp", "ts_input")),
    "Timedelta": (lambda x: [x.value], _from_pandas("Timedelta", "value")),
    "Period": (lambda x: [str(x.start_time), x.freqstr], _from_pandas("Period", "value", "freq")),
    "Interval": (
        lambda x: [x.left, x.right, x.closed],
        _from_pandas("Interval", "left", "right", "closed"),
    ),
}


def label_text(label: Any) -> str:
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def plain_labels(labels: list[Any]) -> list[Any]:
    """As they are if they are text, numbers or truth values, and otherwise as text."""
    labels = [x.item() if isinstance(x, np.generic) else x for x in labels]
    are_plain = all(isinstance(label, str | int | float) for label in labels)
    return labels if are_plain else list(map(label_text, labels))


def stored_classes(classes: np.ndarray) -> dict[str, Any]:
    """The `classes` as JSON can hold them and, if that changes them, the parts of the `objects`."""
    labels = classes.tolist()
    stored: dict[str, Any] = {"classes": plain_labels(labels)}
    if stored["classes"] != labels:
        try:
            stored["objects"] = {"dtype": classes.dtype.str, "values": list(map(_put, labels))}
        except (KeyError, AttributeError):
            warn(
                "label_type",
                f"a model file cannot hold labels of the type {type(labels[0]).__name__}, "
                "so the loaded model will predict their text. To keep them, use pickle.",
            )
    return stored


def classes_from(stored: dict[str, Any]) -> np.ndarray:
    labels, objects = stored["classes"], stored.get("objects")
    are_labels = all(isinstance(label, str) or math.isfinite(label) for label in labels)
    require(isinstance(labels, list) and are_labels, "its classes are not labels")
    if objects:
        require(len(objects["values"]) == len(labels), "its labels and their text differ")
        with suppress(ImportError):  # They are of pandas' types, and it is not installed.
            classes = np.fromiter(map(_get, objects["values"]), object)
            dtype = np.dtype(objects["dtype"])
            return classes.astype({"S": "S", "m": dtype, "M": dtype}.get(dtype.kind, object))
    return np.array(labels, object if any(isinstance(x, str) for x in labels) else None)


def _put(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, float) and not np.isfinite(label):  # the open end of an interval
        return ["float", str(label)]
    if label is None or isinstance(label, str | int | float):
        return label
    name = "tuple" if isinstance(label, tuple) else type(label).__name__
    return [name, *map(_put, _TYPES[name][0](label))]


def _get(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    name, *parts = stored
    return (float if name == "float" else _TYPES[name][1])(*map(_get, parts))
