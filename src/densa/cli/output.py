"""Results go to stdout; progress, warnings and errors to stderr."""

import errno
import io
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text
from typer import Exit

from densa.cli.flags import flag, switch
from densa.errors import DensaError
from densa.findings import so_far
from densa.io.files import PAGE, Sink, check_writable
from densa.report.render import line, terminal_lines, write_report

if TYPE_CHECKING:
    from densa.analysis.result import Result

# A file or a pipe has no edge to wrap at, but a table needs some bound.
PIPE_WIDTH = 200

json_text = partial(json.dumps, allow_nan=False, default=str)


class StandardStream(io.TextIOWrapper):
    """Stdout or stderr. A failed write raises nothing, so the command's files are still saved."""

    def __init__(self, stream: io.TextIOWrapper) -> None:
        stream.flush()
        self.sink = Sink(stream.buffer)
        encoding = stream.encoding if stream.isatty() else "utf-8"
        # backslashreplace is for a label that the terminal cannot show.
        super().__init__(
            io.BufferedWriter(self.sink), encoding, "backslashreplace", line_buffering=True
        )


@contextmanager
def standard_streams() -> Iterator[None]:
    """Put a `StandardStream` in place of stdout and of stderr, where they are files."""
    out, err = (
        StandardStream(stream) if isinstance(stream, io.TextIOWrapper) else stream
        for stream in (sys.stdout, sys.stderr)
    )
    try:
        with redirect_stdout(out), redirect_stderr(err):
            yield
    finally:
        for stream in (out, err):
            if isinstance(stream, StandardStream):
                stream.flush()
                if stream.sink.error:  # Python's own flush on exit would fail again.
                    with suppress(OSError), open(os.devnull, "wb") as null:  # noqa: PTH123
                        os.dup2(null.fileno(), stream.fileno())


def stdout_failure() -> OSError | None:
    """Why output was lost, unless its reader closed the pipe, which on Windows is EINVAL."""
    error = _stdout_error()
    return None if error is None or error.errno in (errno.EPIPE, errno.EINVAL) else error


def stop_if_stdout_is_lost() -> None:
    """For a command that has nowhere else to put its result."""
    if _stdout_error():
        raise Exit(1)


def _stdout_error() -> OSError | None:
    if not isinstance(sys.stdout, StandardStream):
        return None
    sys.stdout.flush()
    return sys.stdout.sink.error


@dataclass
class Output:
    """If stdout is kept for JSON or CSV, words for people go to stderr."""

    as_json: bool = switch("--json", "Print the result as one JSON object.")

    def __post_init__(self) -> None:
        self.console = _console(stderr=self.as_json)

    def check_table(self, out: Path | None, inputs: Iterable[str | Path]) -> None:
        """Before any work. With no `out`, the table goes to stdout."""
        from densa.io.writing import table_writer

        if out is None:
            self.console = _console(stderr=True)
        else:
            check_writable(out, inputs)
            table_writer(out)

    def say(self, *sentences: str) -> None:
        for sentence in sentences:
            self.console.print(line(sentence), soft_wrap=True)

    def result(self, result: "Result", *, after_a_gap: bool = False, **more: Any) -> None:
        """`more` are keys for the JSON."""
        if self.as_json:
            print_json(result.figures() | more)
        else:
            for part in (*[""] * after_a_gap, *terminal_lines(result, self.console.width)):
                self.console.print(part, soft_wrap=isinstance(part, Text))


@dataclass
class PageOutput(Output):
    report: Path | None = flag("PAGE", "Write the result, with plots, as one HTML file.")

    def check_page(self, inputs: Iterable[str | Path | None], out: Path | None = None) -> None:
        """Before any work: refuse a page that cannot be written, or would replace another file."""
        if (page := self.report) is not None:
            if out is not None and page.resolve() == out.resolve():
                raise DensaError(f"--report and --out both name {page}. Give each its own file.")
            check_writable(page, inputs, PAGE)

    def write_page(self, result: "Result") -> None:
        if self.report is not None:
            write_report(result.with_findings(so_far()), self.report)
            self.say(f"The report is in {self.report}.")


def print_json(result: dict[str, Any], opening: str = "{") -> None:
    """With the findings. Another `opening` ends an object that has been begun."""
    findings = [finding.to_dict() for finding in so_far()]
    print(opening + json_text(result | {"findings": findings})[1:], flush=True)


def complain(kind: str, message: str) -> None:
    label = line(f"{kind}: ", "bold red" if kind == "error" else "yellow")
    _console(stderr=True).print(Text.assemble(label, line(message)), soft_wrap=True)


def _console(stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, width=None if stream and stream.isatty() else PIPE_WIDTH)
