"""Small pieces of messages."""

import warnings
from collections.abc import Sequence

from densa.errors import DensaWarning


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
