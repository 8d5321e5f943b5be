"""Users' names in plots. One wraps, or is cut and numbered, and its page then gives it whole."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from densa.wording import is_legible

_CUT: ContextVar[dict[str, int]] = ContextVar("names cut")


@contextmanager
def names_cut() -> Iterator[dict[str, int]]:
    """Around the drawing of a page: each name that was cut, with its number."""
    token = _CUT.set({})
    try:
        yield _CUT.get()
    finally:
        _CUT.reset(token)


def plot_label(name: object, width: int = 28, lines: int = 2) -> str:
    text = "".join(char if is_legible(char) else " " for char in str(name))
    if len(text) <= width:
        return text
    if len(wrapped := textwrap.wrap(text, width)) <= lines:
        return "\n".join(wrapped)
    cut = _CUT.get({})
    mark = f"… [{cut.setdefault(text, len(cut) + 1)}]"
    return "\n".join([*wrapped[: lines - 1], wrapped[lines - 1][: width - len(mark)] + mark])
