"""The `densa` command: its subcommands, and how any failure becomes one line."""

import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from densa.cli.compare import compare
from densa.cli.evaluate import evaluate
from densa.cli.explain import explain
from densa.cli.export import export
from densa.cli.groups import with_flag_groups
from densa.cli.inspect import inspect
from densa.cli.output import complain, show_warning
from densa.cli.predict import predict
from densa.cli.search import search
from densa.cli.trace import trace
from densa.cli.train import train
from densa.cli.weka import AS_TYPED, weka
from densa.errors import DensaError, DensaWarning
from densa.version import VERSION

BAD_INPUT = 2

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for command in (inspect, train, predict, evaluate, search, compare, explain, trace, export):
    app.command()(with_flag_groups(command))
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
    # Being told to stop unwinds the stack, so that no half-written file is left.
    stops = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP")]
    stops = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]  # Not under nohup.
    for stop in stops:
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(_run(list(sys.argv[1:] if arguments is None else arguments)))
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)


def _run(arguments: list[str]) -> int:
    command = typer.main.get_command(app)
    with warnings.catch_warnings(action="default", category=DensaWarning):
        warnings.showwarning = show_warning
        try:
            return command.main(arguments or ["--help"], "densa", standalone_mode=False) or 0
        except DensaError as error:
            complain("error", str(error))
        except typer.TyperException as error:
            complain("error", _usage_fault(error))
        except OSError as error:
            complain("error", f"{error.filename or 'output'}: {error.strerror or error}.")
        except MemoryError:
            complain("error", "out of memory. Use fewer rows or columns, or a smaller network.")
    return BAD_INPUT


def _usage_fault(error: typer.TyperException) -> str:
    message = " ".join(error.format_message().split())
    extra = re.fullmatch(r"Got unexpected extra argument\S* \((\S+).*\)", message)
    if extra and os.path.isfile(extra[1]):  # noqa: PTH113 (Path raises on a very long word)
        return (
            f"{extra[1]} is one file too many. To read several as one table, name their folder, "
            "or put the pattern in quotes: 'data/*.csv'."
        )
    return message
