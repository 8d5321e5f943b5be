"""The `densa` command: its subcommands, and how any failure becomes one line."""

import _thread
import atexit
import gc
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from densa.cli.browser_app import browser_app
from densa.cli.fill import fill
from densa.cli.forecast import forecast
from densa.cli.model_commands import evaluate, explain, export, predict
from densa.cli.output import complain, show_finding, show_warning, standard_streams, stdout_failure
from densa.cli.progress import telling_of_compiling
from densa.cli.serve import serve
from densa.cli.table_commands import compare, inspect, search, train
from densa.cli.trace import trace
from densa.cli.weka import AS_TYPED, weka
from densa.errors import DensaError, naming_forbidden_memory
from densa.findings import collected
from densa.io.files import expanded
from densa.version import VERSION
from densa.wording import worded_for

BAD_INPUT = 2
# The class of every fault in a command line. Typer exports only this subclass of it.
_UsageError: Any = typer.BadParameter.__base__


def _with_flag_groups(command: Callable[..., object]) -> Callable[..., object]:
    """Lets commands share flags: a parameter typed as a dataclass stands for a flag per field.

    Typer is shown the fields, and the command gets the dataclasses, and paths with no `~`.
    """
    groups: dict[str, Any] = {}
    flags: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flags += signature(parameter.annotation).parameters.values()
        else:
            flags.append(parameter)

    @wraps(command)
    def gathered(**given: Any) -> object:
        given |= {name: expanded(path) for name, path in given.items() if isinstance(path, Path)}
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        with nullcontext() if command in (inspect, export) else telling_of_compiling():
            return command(**given)

    named = [flag.replace(kind=Parameter.KEYWORD_ONLY) for flag in flags]
    gathered.__signature__ = Signature(named)  # type: ignore[attr-defined]
    gathered.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return gathered


def _without_types(parameters: list[Any]) -> list[Any]:
    """Newer Typers write <bool> after a flag, which takes no value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


app = typer.Typer(
    cls=_Group, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
)
_MAIN_COMMANDS = inspect, train, predict, fill, evaluate, search, compare, explain, trace, export
for command in (*_MAIN_COMMANDS, forecast, serve):
    app.command(cls=_Command)(_with_flag_groups(command))
app.command("app", cls=_Command)(browser_app)
app.command(context_settings=AS_TYPED)(weka)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"densa {VERSION}")
        raise typer.Exit


@app.callback(epilog="Try it: densa train sample:wdbc")
def densa(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train neural networks on tables, and predict with them."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:  # The process is ours. Imports make many objects, and little garbage.
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
    with _exit_on_signals(), standard_streams(), worded_for("command"):
        status = _run(list(sys.argv[1:] if arguments is None else arguments))
        if status != BAD_INPUT and (failure := stdout_failure()):
            complain("error", f"cannot write to standard output: {failure.strerror}.")
            status = BAD_INPUT
    sys.exit(status)


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Being told to stop unwinds the stack, so that no half-written file is left."""
    stops = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP")]
    stops = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]  # Not under nohup.
    received: list[int] = []
    usual_hook = sys.unraisablehook

    def on_signal(number: int, _: object) -> None:
        received.append(number)
        sys.exit(128 + number)

    def on_unraisable(event: Any) -> None:
        # Python drops what is raised in a destructor or a callback from C, such as LLVM's.
        if event.exc_type in (SystemExit, KeyboardInterrupt):
            number = received[0] if received else signal.SIGINT
            threading.Timer(0.01, _thread.interrupt_main, [number]).start()
        elif not received:
            usual_hook(event)

    sys.unraisablehook = on_unraisable
    for stop in stops:
        signal.signal(stop, on_signal)
    try:
        yield
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)
        if received:  # A library may have turned the exit into an error of its own.
            sys.exit(128 + received[0])
        sys.unraisablehook = usual_hook


def _run(arguments: list[str]) -> int:
    command = typer.main.get_command(app)
    with collected(show_finding), warnings.catch_warnings():
        warnings.showwarning = show_warning  # Those of libraries.
        try:
            with naming_forbidden_memory():
                ended = command.main(arguments or ["--help"], "densa", standalone_mode=False)
            return ended if isinstance(ended, int) else 0
        except DensaError as error:
            complain("error", str(error))
        except _UsageError as error:
            complain("error", _usage_fault(error.format_message()))
        except OSError as error:
            complain("error", f"{error.filename or 'output'}: {error.strerror or error}.")
        except MemoryError:
            complain("error", "out of memory. Use fewer rows or columns, or a smaller network.")
    return BAD_INPUT


def _usage_fault(message: str) -> str:
    message = " ".join(message.split())
    extra = re.fullmatch(r"Got unexpected extra argument\S* \((\S+).*\)", message)
    if extra and os.path.isfile(extra[1]):  # noqa: PTH113 (Path raises on a very long word)
        return (
            f"{extra[1]} is one file too many. To read several as one table, name their folder, "
            "or put the pattern in quotes: 'data/*.csv'."
        )
    return message
