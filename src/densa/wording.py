"""Small pieces of messages."""

import math
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import PurePath
from typing import Literal
from unicodedata import category

Face = Literal["python", "command", "app"]

_face: Face = "python"
# Where Python has another name than the flag.
_IN_PYTHON = {"group": "groups", "weight": "sample_weight"}
_IN_PYTHON |= dict.fromkeys(("increasing", "decreasing"), "monotonic_cst")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def amount(value: float, digits: int = 4) -> str:
    """So many significant digits, or every whole one: 0.0000123, 12.34, 123,456."""
    rounded = Decimal(f"{value:z.{digits}g}")
    if not rounded.is_finite() or not -9 <= rounded.adjusted() < 15:
        return f"{value:.{digits}g}"
    return f"{value:,.0f}" if rounded.adjusted() >= digits - 1 else f"{rounded:,f}"


def signed(value: float, digits: int = 4) -> str:
    return "+" * int(value >= 0) + amount(value, digits)


def figure(value: float, measure: str, precise: bool = False) -> str:
    """A score, as a sentence gives it. A `precise` one, for a table, has another digit."""
    if not math.isfinite(value):
        return "undefined"
    if measure.endswith("accuracy") or measure == "recall":
        return f"{value:.{1 + precise}%}"
    is_near_one = measure in ("f1", "kappa", "roc_auc", "log_loss", "r2")
    return f"{value:z.{3 + precise}f}" if is_near_one else amount(value)


def file_name(source: str) -> str:
    """Pages and findings are passed on, the latter in a model, so they name no folders."""
    return PurePath(source).name or source


def is_legible(char: str) -> bool:
    """Also spaces that do not break, and the joiners of Persian and of emoji."""
    return char.isprintable() or category(char) == "Zs" or char in "\xad\u200c\u200d\u200e\u200f"


def shown(text: str) -> str:
    """A user's text on one line. A long one loses its middle, as names often differ at the end."""
    cut = text if len(text) <= 100 else f"{text[:55]}…{text[-44:]}"
    return "".join(char if is_legible(char) else " " for char in cut)


def listed(texts: Sequence[str], most: int = 5) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(f'"{shown(text)}"' for text in texts[:most]) + more


def first_few(items: list[str]) -> str:
    """Of phrases that are each about one column."""
    more = f"; and {counted(len(items) - 5, 'more column')}" if len(items) > 5 else ""
    return "; ".join(items[:5]) + more


def quoted(labels: Sequence[object]) -> str:
    return listed([str(label) for label in labels], most=8)


def setting(name: str, value: object = None) -> str:
    """A setting as its user gives it: `--task regression`, or in Python `task="regression"`."""
    if _face == "command":
        return f"--{name.replace('_', '-')}" + ("" if value is None else f" {value}")
    if _face == "app":
        return f'the setting "{name.replace("_", " ")}"' + ("" if value is None else f" ({value})")
    name = _IN_PYTHON.get(name, name)
    shown_value = f'"{value}"' if isinstance(value, str) else value
    return f"`{name}`" if value is None else f"{name}={shown_value}"


def as_flags(name: str, given: object) -> list[str]:
    """The words of a command line that give a setting its value, or each of several."""
    flag = name.replace("_", "-")
    if isinstance(given, bool):
        return [f"--{flag}" if given else f"--no-{flag}"]
    values = given if isinstance(given, list | tuple) else [given]
    return [word for value in values for word in (f"--{flag}", str(value))]


def by_face(on_command_line: str, in_python: str, in_app: str | None = None) -> str:
    """For advice that differs by more than a setting's spelling."""
    if _face == "app" and in_app is not None:
        return in_app
    return on_command_line if _face == "command" else in_python


def advice(name: str, value: str | None, purpose: str) -> str:
    """A finding's remedy in words. The app has a button instead."""
    if _face == "app":
        return ""
    if _face == "command":
        return f"To {purpose}, use {setting(name, value and shlex.quote(value))}."
    if name == "drop":
        return f'To {purpose}, drop "{value}" from X.'
    if name == "missing":
        return f'To {purpose}, make it NaN, or pass missing="{value}" to read_table.'
    if name == "group":
        return f'To {purpose}, pass "{value}" as `groups`.'
    return f"To {purpose}, use {setting(name, value)}."


@contextmanager
def worded_for(face: Face) -> Iterator[None]:
    """It holds for every thread, as fits raise errors from their own."""
    global _face
    before, _face = _face, face
    try:
        yield
    finally:
        _face = before
