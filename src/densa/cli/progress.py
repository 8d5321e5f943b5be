"""A bar with the loss and the time left, on a terminal only."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskProgressColumn,
    TimeRemainingColumn,
)


@contextmanager
def training_bar() -> Iterator[Callable[[float, int, float], None]]:
    """Gives the function to call with the fraction done, the epoch and the loss."""
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    hidden = not console.is_terminal
    bar = Progress(*columns, "left", console=console, transient=True, disable=hidden)
    with bar, telling_of_compiling():
        task = bar.add_task("training", total=1)

        def advance(fraction: float, epoch: int, loss: float) -> None:
            bar.update(task, completed=fraction)
            if math.isfinite(loss):  # there is none until the first epoch ends
                bar.update(task, description=f"epoch {epoch}, validation loss {loss:.4f}")

        yield advance


@contextmanager
def counting_bar(things: str) -> Iterator[Callable[[int, int], None]]:
    """Gives the function to call with how many are done, and of how many."""
    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), things, TimeRemainingColumn(), "left")
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with bar, telling_of_compiling():
        task = bar.add_task(things, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def telling_of_compiling() -> AbstractContextManager[None]:
    from densa.engine.compiler import compile_notice

    notice = "First run: compiling the engine for this CPU. Later runs start at once."
    return compile_notice(lambda: Console(stderr=True).print(notice, soft_wrap=True))
