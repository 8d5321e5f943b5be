"""Results go to stdout; progress, warnings and errors to stderr."""

import io
import json
import sys
from collections.abc import Iterable
from typing import Annotated, Any

from rich.console import Console, RenderableType
from rich.text import Text
from typer import Option

from densa.report.text import line

AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]

# A file or a pipe has no edge to wrap at, but a table needs some bound.
PIPE_WIDTH = 200


class Output:
    """With `data_only`, stdout is kept for JSON or CSV, and words for people go to stderr."""

    def __init__(self, data_only: bool) -> None:
        self.console = _console(stderr=data_only)

    def show(self, parts: Iterable[RenderableType]) -> None:
        for part in parts:
            self.console.print(part, soft_wrap=isinstance(part, Text))

    def say(self, sentence: str) -> None:
        self.show([line(sentence)])

    def note(self, notes: Iterable[str]) -> None:
        self.show(line(f"note: {note}") for note in notes)


def print_json(result: dict[str, Any]) -> None:
    print(json_text(result), flush=True)


def json_text(value: Any) -> str:
    return json.dumps(value, allow_nan=False, default=str)


def complain(kind: str, message: str) -> None:
    label = line(f"{kind}: ", "bold red" if kind == "error" else "yellow")
    _console(stderr=True).print(Text.assemble(label, line(message)), soft_wrap=True)


def show_warning(message: Warning | str, *_where: object, **_more: object) -> None:
    complain("warning", str(message))


def _console(stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # a label that the terminal cannot show
    return Console(stderr=stderr, width=None if stream.isatty() else PIPE_WIDTH)
