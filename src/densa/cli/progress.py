"""Progress bars, drawn on a terminal only."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

_FIRST_RUN = "First run: compiling the engine for this CPU. Later runs start at once."
# Not a context variable, since members report from their own threads.
_listeners: list[Callable[[float], None]] = []
_shown: list[Progress] = []  # A terminal can hold one, so later bars join it.


@contextmanager
def told_to(listener: Callable[[float], None]) -> Iterator[None]:
    """Give the fraction done to this function too, and draw no bars."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def training_bar() -> Iterator[Callable[[float, int, float], None]]:
    """Gives the function to call with the fraction done, the epoch and the loss."""
    with _bar("training") as update:

        def advance(fraction: float, epoch: int, loss: float) -> None:
            for listener in _listeners:
                listener(fraction)
            update(completed=fraction)
            if math.isfinite(loss):  # there is none until the first epoch ends
                update(description=f"epoch {epoch}, validation loss {loss:.4f}")

        yield advance


@contextmanager
def counting_bar(things: str) -> Iterator[Callable[[int, int], None]]:
    """Gives the function to call with how many are done, and of how many."""
    with _bar(things) as update:

        def advance(done: int, total: int) -> None:
            for listener in _listeners:
                listener(done / total)
            update(completed=done / total, description=f"{done}/{total} {things}")

        yield advance


@contextmanager
def telling_of_compiling() -> Iterator[None]:
    """If the engine has to be compiled, say so and show a bar."""
    from densa.engine.simd.machine_code import compile_progress

    update: Callable[..., None]

    def show(fraction: float) -> None:
        nonlocal update
        if fraction == 0:
            Console(stderr=True).print(_FIRST_RUN, soft_wrap=True)
            update = while_compiling.enter_context(_bar("compiling"))
        update(completed=fraction)
        if fraction == 1:
            while_compiling.close()

    with ExitStack() as while_compiling, compile_progress(show):
        yield


def compile_engine() -> None:
    """Ahead of the first request, or of workers that then find it on disk."""
    import numpy as np

    from densa.engine.learner import compile_for

    compile_for(np.dtype(np.float32))


@contextmanager
def _bar(description: str) -> Iterator[Callable[..., None]]:
    """Gives Rich's `update` for the new bar."""
    with ExitStack() as stack:
        if not _shown:
            columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "left"
            console = Console(stderr=True)
            _shown.append(Progress("{task.description}", *columns, console=console, transient=True))
            stack.callback(_shown.pop)
            # Not `disable`: older versions of Rich then still print an empty line.
            if console.is_terminal and not _listeners:
                stack.enter_context(_shown[0])
        task = _shown[0].add_task(description, total=1)
        stack.callback(_shown[0].remove_task, task)
        yield partial(_shown[0].update, task)
