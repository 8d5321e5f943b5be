"""The command that fills the blanks of a column, in a copy of the user's file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from densa.cli.output import AsJson, Output
from densa.cli.table_flags import ColumnFlags, Data, DatasetFlags, FileFlags, read_options
from densa.cli.training_flags import FitFlags, RecipeFlags, class_weights
from densa.io.files import check_writable


def fill(
    *,
    data: Data,
    rows: DatasetFlags,
    out: Annotated[Path, Option(metavar="FILE", help="The copy to write, best in DATA's format.")],
    as_json: AsJson = False,
    network: RecipeFlags,
    fitting: FitFlags,
    columns: ColumnFlags,
    file: FileFlags,
) -> None:
    """Learn from the rows that have a target, and fill in the others in a copy of the file."""
    from densa.analysis.filling import find_blanks, future_of_series, train_and_fill
    from densa.cli.progress import training_bar
    from densa.report.filling import filling_summary
    from densa.report.training import describe_dataset

    output, reading = Output(data_only=as_json), read_options(file, columns)
    recipe, options = network.choose(), fitting.choose()
    weights = class_weights(fitting.class_weight)
    check_writable(out, [data, rows.test])
    blanks = find_blanks(data, reading, out, rows.target)
    known, blank = blanks.table, blanks.frame[blanks.rows]
    dataset = rows.load(
        data, reading, weights, recipe.loss, fitting.positive, table=known, to_predict=blank
    )
    if (future := future_of_series(blanks, dataset)) is None:
        output.show(describe_dataset(dataset))
    with training_bar() as advance:
        filling = train_and_fill(blanks, dataset, recipe, options, advance, future)
    for sentence in ["", *filling_summary(filling), f"The copy is in {out}."]:
        output.say(sentence)
    if as_json:
        output.result(filling, as_json, out=out)
