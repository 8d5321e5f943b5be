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
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from densa.cli.flags import switch, with_flag_groups
from densa.cli.model_commands import evaluate, explain, export, predict, trace
from densa.cli.output import complain, standard_streams, stdout_failure
from densa.cli.progress import telling_of_compiling
from densa.cli.server_commands import browser_app, serve
from densa.cli.table_commands import compare, fill, forecast, inspect, search, train
from densa.cli.weka import AS_TYPED, weka
from densa.errors import DensaError
from densa.findings import collected
from densa.version import VERSION
from densa.wording import worded_for

BAD_INPUT = 2
# The class of every fault in a command line. Typer exports only this subclass of it.
_UsageError: Any = typer.BadParameter.__base__


def _with_plain_switches(base: Any) -> Any:
    """Newer Typers write <bool> after a flag, which takes no value."""

    class Plain(base):
        def get_params(self, ctx: Any) -> list[Any]:
            for parameter in (parameters := super().get_params(ctx)):
                if getattr(parameter, "is_flag", False):
                    parameter.metavar = ""
            return parameters

    return Plain


_Group, _Command = map(_with_plain_switches, (TyperGroup, TyperCommand))
app = typer.Typer(
    cls=_Group, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
)
_MAIN_COMMANDS = inspect, train, predict, fill, evaluate, search, compare, explain, trace, export
for command in (*_MAIN_COMMANDS, forecast, serve):
    told = command if command in (inspect, export) else telling_of_compiling()(command)
    app.command(cls=_Command)(with_flag_groups(told))
app.command("app", cls=_Command)(browser_app)
app.command(context_settings=AS_TYPED)(weka)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"densa {VERSION}")
        raise typer.Exit


@app.callback(epilog="Try it: densa train sample:wdbc")
def densa(version: bool = switch("--version", "Show the version.", callback=_show_version)) -> None:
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
    with collected(lambda own: complain(own.level, str(own))), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain("warning", str(message))
        try:
            return _invoke(arguments or ["--help"])
        except DensaError as error:
            complain("error", str(error))
        except _UsageError as error:
            complain("error", _usage_fault(error.format_message()))
        except OSError as error:
            complain("error", f"{error.filename or 'output'}: {error.strerror or error}.")
        except MemoryError:
            complain("error", "out of memory. Use fewer rows or columns, or a smaller network.")
    return BAD_INPUT


def _invoke(arguments: list[str]) -> int:
    try:
        ended = typer.main.get_command(app).main(arguments, "densa", standalone_mode=False)
    except RuntimeError:
        # Where memory may not be made executable, Polars fails on import, before the engine does.
        from densa.engine.simd.machine_code import check_executable_memory

        check_executable_memory()
        raise
    return ended if isinstance(ended, int) else 0


def _usage_fault(message: str) -> str:
    message = " ".join(message.split())
    extra = re.fullmatch(r"Got unexpected extra argument\S* \((\S+).*\)", message)
    if extra and os.path.isfile(extra[1]):  # noqa: PTH113 (Path raises on a very long word)
        return (
            f"{extra[1]} is one file too many. To read several as one table, name their folder, "
            "or put the pattern in quotes: 'data/*.csv'."
        )
    return message
