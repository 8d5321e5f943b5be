"""Small pieces of messages."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from densa.errors import DensaWarning

_as_flags = False


def warn(message: str) -> None:
    warnings.warn(message, DensaWarning, stacklevel=3)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def shown(text: str) -> str:
    """A user's text, short and on one line."""
    line = "".join(char if char.isprintable() else " " for char in text[:41])
    return line if len(line) <= 40 else line[:39] + "…"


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
    """A setting as its user types it: `--task regression`, or in Python `task="regression"`."""
    if _as_flags:
        return f"--{name.replace('_', '-')}" + ("" if value is None else f" {value}")
    shown_value = f'"{value}"' if isinstance(value, str) else value
    return f"`{name}`" if value is None else f"{name}={shown_value}"


def by_face(on_command_line: str, in_python: str) -> str:
    """For advice that differs by more than a setting's spelling."""
    return on_command_line if _as_flags else in_python


@contextmanager
def settings_as_flags() -> Iterator[None]:
    """For the command line. It holds for every thread, as fits raise errors from their own."""
    global _as_flags
    before, _as_flags = _as_flags, True
    try:
        yield
    finally:
        _as_flags = before
