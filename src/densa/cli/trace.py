"""densa trace"""

import csv
import re
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Argument

from densa.cli.flags import flag
from densa.cli.model_commands import open_model
from densa.cli.output import Output
from densa.cli.table_flags import FileFlags
from densa.errors import DensaError
from densa.io.files import DRAWING, check_writable, expanded, write_atomically

if TYPE_CHECKING:
    import polars as pl

    from densa.model.model import Model


def trace(
    *,
    source: str = Argument(
        metavar="MODEL", help="A saved model, or a network as JSON: a file or the text."
    ),
    data: str | None = Argument(None, metavar="[DATA]", help="Take the row from this table."),
    typed: str | None = flag("ROW", "Raw values: 1.0,-0.5 or age=41,plan=pro.", name="--input"),
    row: int | None = flag("N", "Which row of DATA: 1 by default.", min=1),
    label: str | None = flag("ANSWER", "The right answer: adds gradients and a step."),
    learning_rate: float = flag("RATE", "The size of that step.", default=0.1),
    member: int = flag("N", "Which network of an ensemble.", default=1, min=1),
    svg: Path | None = flag("FILE", "Draw a small network here."),
    output: Output,
    file: FileFlags,
) -> None:
    """Follow one row through a network: every sum and activation, and each gradient."""
    from densa.analysis.tracing import trace_row
    from densa.report.drawing import svg_of

    if (data is None) == (typed is None) or (row and data is None):
        raise DensaError("give the row either as --input 1.0,-0.5 or as DATA --row N.")
    if svg is not None:
        inputs = [name for name in (source, data) if name and not _is_json(name)]
        check_writable(svg, inputs, DRAWING)
    model = _open(source, data)
    if member > len(model.members):
        raise DensaError(f"--member is {member}, but the model has {len(model.members)}.")
    cells = _row_of(data, row or 1, model, file) if data else _typed_row(typed or "")
    result = trace_row(model, cells, label, learning_rate, member - 1)
    if svg is not None:
        write_atomically(svg, svg_of(result).encode())
    output.result(result)
    if svg is not None:
        output.say(f"The drawing is in {svg}.")


def _is_json(source: str) -> bool:
    return source.lstrip().startswith("{")


def _open(source: str, data: str | None) -> "Model":
    from densa.model.bare import bare_model, network_from_json

    if _is_json(source):
        return bare_model(network_from_json(source, "the network"))
    if source.lower().endswith(".json"):
        return bare_model(network_from_json(expanded(source).read_bytes(), source))
    return open_model("trace", expanded(source), data)[0]


def _typed_row(typed: str) -> "pl.DataFrame":
    from densa.encoding.frames import as_frame

    (cells,) = csv.reader([_with_commas(" ".join(typed.splitlines()))], skipinitialspace=True)
    if not cells:
        raise DensaError("--input is empty. Give the row's values, such as 1.0,-0.5.")
    if not all("=" in cell.strip("<>=") or cell.endswith("=") for cell in cells):
        return as_frame([cells])
    named: dict[str, list[str]] = {}
    for name, _, value in (map(str.strip, cell.partition("=")) for cell in cells):
        if name in named:
            raise DensaError(f'--input gives "{name}" twice.')
        named[name] = [value]
    return as_frame(named)


def _with_commas(typed: str) -> str:
    """A row pasted from a list or from NumPy, such as [1, 2] or [1. 2.], as 1,2."""
    if re.fullmatch(r"\s*(\[.*\]|\(.*\))\s*", typed):
        typed = typed.strip()[1:-1]
    only_numbers = re.fullmatch(r"[-+.\deE\s;]+", typed)
    return re.sub(r"\s*;\s*|\s+", ",", typed.strip()) if only_numbers else typed


def _row_of(data: str, number: int, model: "Model", file: FileFlags) -> "pl.DataFrame":
    from densa.encoding.table import load_table

    table = load_table(data, file.options(), like=model.encoder.columns or None)
    if number > table.frame.height:
        raise DensaError(f"--row is {number:,}, but {table.name} has {table.frame.height:,}.")
    return table.frame.slice(number - 1, 1).drop(table.target or [])
