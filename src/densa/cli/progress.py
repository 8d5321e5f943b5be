"""Progress bars, drawn on a terminal only."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeRemainingColumn

_FIRST_RUN = "First run: compiling the engine for this CPU. Later runs start at once."
# Not a context variable, since members report from their own threads.
_listeners: list[Callable[[float], None]] = []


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
    with _bars() as bars, telling_of_compiling(bars):
        task = bars.add_task("training", total=1)

        def advance(fraction: float, epoch: int, loss: float) -> None:
            for listener in _listeners:
                listener(fraction)
            bars.update(task, completed=fraction)
            if math.isfinite(loss):  # there is none until the first epoch ends
                bars.update(task, description=f"epoch {epoch}, validation loss {loss:.4f}")

        yield advance


@contextmanager
def counting_bar(things: str) -> Iterator[Callable[[int, int], None]]:
    """Gives the function to call with how many are done, and of how many."""
    with _bars() as bars, telling_of_compiling(bars):
        task = bars.add_task(things, total=None)

        def advance(done: int, total: int) -> None:
            for listener in _listeners:
                listener(done / total)
            bars.update(task, completed=done, total=total, description=f"{done}/{total} {things}")

        yield advance


@contextmanager
def telling_of_compiling(bars: Progress | None = None) -> Iterator[None]:
    """If the engine has to be compiled, say so and show a bar: among `bars`, or on its own."""
    from densa.engine.simd.machine_code import compile_progress

    with ExitStack() as while_compiling:
        shown, task = bars, TaskID(0)

        def show(fraction: float) -> None:
            nonlocal shown, task
            if fraction == 0:
                Console(stderr=True).print(_FIRST_RUN, soft_wrap=True)
                shown = bars or while_compiling.enter_context(_bars())
                task = shown.add_task("compiling", total=1)
                while_compiling.callback(shown.remove_task, task)
            assert shown is not None
            shown.update(task, completed=fraction)
            if fraction == 1:
                while_compiling.close()

        with compile_progress(show):
            yield


@contextmanager
def _bars() -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    bars = Progress(*columns, "left", console=console, transient=True)
    # Not `disable`: older versions of Rich then still print an empty line.
    with bars if console.is_terminal and not _listeners else nullcontext():
        yield bars
