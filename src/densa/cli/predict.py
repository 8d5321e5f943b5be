"""densa predict"""

from pathlib import Path
from typing import Annotated

from typer import Option

from densa.cli.output import AsJson, Output, print_json
from densa.cli.reading_flags import Data, FileFlags, ModelFile, read_options


def predict(
    *,
    model_file: ModelFile,
    data: Data,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file; else CSV to stdout."),
    ] = None,
    as_json: AsJson = False,
    file: FileFlags,
) -> None:
    """Predict each row of a table with a saved model."""
    from densa.cli.progress import announce_compiling
    from densa.encoding.wording import counted
    from densa.engine.compiler import compile_notice
    from densa.files.saving import check_writable
    from densa.files.writing import check_table_path, csv_text, write_table
    from densa.model.tables import load_table
    from densa.store.model_file import load_model
    from densa.study.prediction import predict_table

    output = Output(data_only=as_json or out is None)
    if out is not None:
        check_writable(out, [model_file, data])
        check_table_path(out)
    model = load_model(model_file)
    table = load_table(data, read_options(file), like=model.encoder.columns)
    output.note(table.notes)
    with compile_notice(announce_compiling):
        predictions = predict_table(model, table)

    if out is not None:
        write_table(predictions.frame, out)
        output.say(f"Wrote {counted(predictions.frame.height, 'prediction')} to {out}.")
    if as_json:
        print_json(predictions.to_dict())
    elif out is None:
        print(csv_text(predictions.frame), end="", flush=True)
