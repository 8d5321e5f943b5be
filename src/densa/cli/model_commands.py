"""The commands that take a saved model: predict, evaluate, explain, export and trace."""

import csv
import re
import shlex
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Argument, Exit

from densa.cli.flags import DATA, MODEL_FILE, TABLE_OUT, flag, switch
from densa.cli.output import Output, PageOutput, json_text, print_json, stop_if_stdout_is_lost
from densa.cli.progress import counting_bar
from densa.cli.table_flags import FileFlags
from densa.errors import DensaError
from densa.findings import note, so_far
from densa.io.files import DRAWING, GRAPH, check_writable, expanded, is_model, write_atomically
from densa.wording import counted

if TYPE_CHECKING:
    import polars as pl

    from densa.model.model import Model

WARNED = 3

INTERVAL = flag("LEVEL", "Add low and high, which hold this share of rows, as 0.9.")


def predict(
    *,
    model_file: Path = MODEL_FILE,
    data: str = DATA,
    out: Path | None = TABLE_OUT,
    interval: float | None = INTERVAL,
    reasons: int = flag("N", "Add the N columns that move each prediction most.", default=0, min=0),
    with_input: bool = switch("--with-input", "Put the predictions beside all of DATA's columns."),
    output: Output,
    file: FileFlags,
) -> None:
    """Predict each row of a table with a saved model."""
    from densa.analysis.prediction import beside_input, predict_blocks
    from densa.analysis.result import as_json
    from densa.encoding.table import open_raw, stream_table
    from densa.io.writing import csv_text, has_types, separator_like, write_table
    from densa.model.model import Predictor

    output.check_table(out, [model_file, data])
    model, _ = _open_model("predict", model_file, data)
    reading, like, predictor, rows = file.options(), model.encoder.columns, Predictor(model), 0
    raw = open_raw(data, reading, like)
    blocks = predict_blocks(predictor, stream_table(raw, reading, like).blocks(), interval, reasons)
    separator = separator_like(raw.separator if with_input else None)
    if with_input:
        blocks = beside_input(model, raw, blocks, typed=has_types(out) if out else output.as_json)

    def predictions() -> Iterator["pl.DataFrame"]:
        """JSON is printed as the blocks go by, so the count of rows comes last."""
        nonlocal rows
        for block in blocks:
            if output.as_json:
                records = as_json(block.to_dicts()) if with_input else block.to_dicts()
                opening = ", " if rows else '{"predictions": ['
                print(opening + json_text(records)[1:-1], end="")
            rows += block.height
            yield block
            if out is None:
                stop_if_stdout_is_lost()

    if out is not None:
        write_table(predictions(), out, separator)
    elif output.as_json:
        deque(predictions(), maxlen=0)
    else:
        for text in csv_text(predictions(), separator):
            print(text, end="", flush=True)
    _note_threshold(model)
    if output.as_json:
        print_json({"rows": rows, "drift": list(map(asdict, predictor.drift))}, opening="], ")
    if out is not None:
        output.say(f"Wrote {counted(rows, 'prediction')} to {out}.")


def evaluate(
    *,
    model_file: Path = MODEL_FILE,
    data: str = DATA,
    by: str | None = flag("COL", "Score each value apart, or each month of a date."),
    against: Path | None = flag("MODEL", "Test whether it beats this other model."),
    weight: str | None = flag("COL", "How much each row counts in the scores."),
    strict: bool = switch("--strict", "Exit with 3 if any finding is a warning."),
    output: PageOutput,
    file: FileFlags,
) -> None:
    """Score a saved model on a table with the right answers, and check it for decay and drift."""
    from densa.analysis.monitoring import monitor_file
    from densa.model.file import load_model

    output.check_page([model_file, data, against])
    model, settings = _open_model("evaluate", model_file, data)
    rival = None if against is None else load_model(against)
    result = monitor_file(model, settings, data, file.options(), by, weight, rival)
    _note_threshold(model)
    output.result(result)
    output.write_page(result)
    if strict and any(finding.level == "warning" for finding in so_far()):
        raise Exit(WARNED)


def explain(
    *,
    model_file: Path = MODEL_FILE,
    data: str = DATA,
    seed: int = flag("N", "Fixes the shuffles.", default=0, min=0),
    output: PageOutput,
    file: FileFlags,
) -> None:
    """Show which columns a saved model leans on, and how, from a table with the right answers."""
    from densa.analysis.explanation import explain_model
    from densa.encoding.table import sample_table, tell_of_sampling

    output.check_page([model_file, data])
    model, _ = _open_model("explain", model_file, data)
    table = sample_table(data, file.options(), like=model.labelled_columns, labelled=True)
    tell_of_sampling(table)
    with counting_bar("columns") as advance:
        y = table.frame[model.head.name].to_numpy()
        explanation = explain_model(model, table.frame, y, seed, advance)
    output.result(explanation)
    output.write_page(replace(explanation, source=data))


def export(
    *,
    model_file: Path = MODEL_FILE,
    out: Path = flag("FILE", "The .onnx file to write.", default=...),
    interval: float | None = INTERVAL,
    output: Output,
) -> None:
    """Write a saved model as one ONNX graph, which takes the raw columns."""
    from densa.model.file import load_model
    from densa.model.intervals import checked_level
    from densa.model.onnx.models import table_graph

    check_writable(out, [model_file], GRAPH)
    level = None if interval is None else checked_level(interval, "--interval")
    graph = table_graph(load_model(model_file), level)
    write_atomically(out, graph.to_bytes())
    output.say(f"Wrote {out}, a graph of {counted(len(graph.facts['kinds']), 'input')}.")
    if output.as_json:
        print_json({"out": str(out), **graph.facts})


def _note_threshold(model: "Model") -> None:
    from densa.report.evaluation import threshold_notes

    for text in threshold_notes(model):
        note("threshold", text)


def _open_model(command: str, model_file: Path, data: str | None) -> tuple["Model", dict[str, Any]]:
    """The MODEL of a command that takes MODEL DATA, and the settings that it was trained with."""
    from densa.model.file import load_with_settings

    if data is not None and is_model(expanded(data)) and not is_model(model_file):
        mended = shlex.join(["densa", command, data, str(model_file)])
        raise DensaError(f"the model comes first, and then the table: {mended}")
    return load_with_settings(model_file)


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
    model = _model_to_trace(source, data)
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


def _model_to_trace(source: str, data: str | None) -> "Model":
    from densa.model.bare import bare_model, network_from_json

    if _is_json(source):
        return bare_model(network_from_json(source, "the network"))
    if source.lower().endswith(".json"):
        return bare_model(network_from_json(expanded(source).read_bytes(), source))
    return _open_model("trace", expanded(source), data)[0]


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
