"""densa export"""

from pathlib import Path
from typing import Annotated

from typer import Option

from densa.cli.output import AsJson, Output, print_json
from densa.cli.reading_flags import ModelFile


def export(
    *,
    model_file: ModelFile,
    out: Annotated[Path, Option(metavar="FILE", help="The .onnx file to write.")],
    as_json: AsJson = False,
) -> None:
    """Write a saved model as one ONNX graph, which takes the raw columns."""
    from densa.files.extensions import GRAPH, check_extension
    from densa.files.saving import check_writable, write_atomically
    from densa.store.model_file import load_model
    from densa.store.onnx.table_model import table_graph
    from densa.wording import counted

    check_writable(out, [model_file])
    check_extension(out, GRAPH)
    graph = table_graph(load_model(model_file))
    write_atomically(out, graph.to_bytes())
    inputs = counted(len(graph.facts["kinds"]), "input")
    Output(data_only=as_json).say(f"Wrote {out}, a graph of {inputs}.")
    if as_json:
        print_json({"out": str(out), **graph.facts})
