"""densa predict"""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from densa.cli.output import AsJson, Output, json_text, stop_if_stdout_is_lost
from densa.cli.reading_flags import Data, FileFlags, ModelFile, read_options

if TYPE_CHECKING:
    import polars as pl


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
    from densa.cli.model_argument import open_model
    from densa.cli.progress import telling_of_compiling
    from densa.files.saving import check_writable
    from densa.files.writing import check_table_path, csv_text, write_table
    from densa.model.streams import open_stream
    from densa.report.evaluation import threshold_notes
    from densa.study.prediction import predict_blocks
    from densa.wording import counted

    output = Output(data_only=as_json or out is None)
    if out is not None:
        check_writable(out, [model_file, data])
        check_table_path(out)
    model = open_model("predict", model_file, data)
    stream, rows = open_stream(data, read_options(file), model.encoder.columns), 0

    def predictions() -> Iterator["pl.DataFrame"]:
        """JSON is printed as the blocks go by, so the count of rows comes last."""
        nonlocal rows
        for block in predict_blocks(model, stream):
            if as_json:
                records = json_text(block.to_dicts())[1:-1]
                print(", " if rows else '{"predictions": [', records, sep="", end="")
            rows += block.height
            yield block
            if out is None:
                stop_if_stdout_is_lost()
        if as_json:
            print(f'], "rows": {rows}}}', flush=True)

    with telling_of_compiling():
        if out is not None:
            write_table(predictions(), out)
        elif as_json:
            deque(predictions(), maxlen=0)
        else:
            for text in csv_text(predictions()):
                print(text, end="", flush=True)
    output.note([*stream.notes, *threshold_notes(model)])
    if out is not None:
        output.say(f"Wrote {counted(rows, 'prediction')} to {out}.")
