"""The command that fills the blanks of a column, in a copy of the user's file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from densa.cli.output import Output
from densa.cli.progress import training_bar
from densa.cli.table_flags import Data, DatasetFlags, TableFlags
from densa.cli.training_flags import FitFlags, RecipeFlags
from densa.io.files import check_writable

if TYPE_CHECKING:
    from densa.analysis.filling import Filling


def fill(
    *,
    data: Data,
    rows: DatasetFlags,
    out: Annotated[Path, Option(metavar="FILE", help="The copy to write, best in DATA's format.")],
    output: Output,
    network: RecipeFlags,
    fitting: FitFlags,
    file: TableFlags,
) -> "Filling":
    """Learn from the rows that have a target, and fill in the others in a copy of the file."""
    from densa.analysis.filling import find_blanks, future_of_series, train_and_fill
    from densa.report.filling import filling_summary
    from densa.report.training import describe_dataset

    recipe, options, reading = network.choose(), fitting.choose(), file.options()
    check_writable(out, [data, rows.test])
    blanks = find_blanks(data, reading, out, rows.target)
    known, blank = blanks.table, blanks.frame[blanks.rows]
    dataset = rows.load(data, reading, fitting, recipe.loss, table=known, to_predict=blank)
    if (future := future_of_series(blanks, dataset)) is None:
        output.say(*describe_dataset(dataset))
    with training_bar() as advance:
        filling = train_and_fill(blanks, dataset, recipe, options, advance, future)
    output.say("", *filling_summary(filling), f"The copy is in {out}.")
    if output.as_json:
        output.result(filling, out=out)
    return filling
