"""The commands that take a saved model: predict, evaluate, explain and export."""

import shlex
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

from densa.cli.flags import DATA, MODEL_FILE, TABLE_OUT, flag, switch
from densa.cli.output import Output, PageOutput, json_text, print_json, stop_if_stdout_is_lost
from densa.cli.progress import counting_bar
from densa.cli.table_flags import FileFlags
from densa.errors import DensaError
from densa.findings import note, so_far
from densa.io.files import GRAPH, check_writable, expanded, is_model, write_atomically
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
    model, _ = open_model("predict", model_file, data)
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
    model, settings = open_model("evaluate", model_file, data)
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
    model, _ = open_model("explain", model_file, data)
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


def open_model(command: str, model_file: Path, data: str | None) -> tuple["Model", dict[str, Any]]:
    """The MODEL of a command that takes MODEL DATA, and the settings that it was trained with."""
    from densa.model.file import load_with_settings

    if data is not None and is_model(expanded(data)) and not is_model(model_file):
        mended = shlex.join(["densa", command, data, str(model_file)])
        raise DensaError(f"the model comes first, and then the table: {mended}")
    return load_with_settings(model_file)
