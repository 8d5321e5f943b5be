"""The command that forecasts each series of a table."""

from typing import Annotated, Literal

from typer import Option

from densa.cli.output import PageOutput, stop_if_stdout_is_lost
from densa.cli.progress import training_bar
from densa.cli.table_flags import Data, TableFlags, TableOut, Target
from densa.cli.training_flags import Jobs
from densa.errors import DensaError
from densa.wording import counted, setting


def forecast(
    *,
    data: Data,
    target: Target = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="The dates, or step numbers; found if not given.")
    ] = None,
    series: Annotated[
        list[str] | None,
        Option(metavar="COL", help="A column that tells series apart; found if none is given."),
    ] = None,
    horizon: Annotated[
        int | None,
        Option(metavar="N", help="Steps to forecast; by default, to the last row with no target."),
    ] = None,
    loss: Annotated[
        Literal["squared", "absolute"],
        Option(help="squared forecasts the mean, and absolute the median."),
    ] = "squared",
    out: TableOut = None,
    output: PageOutput,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Fixes the result.")] = 0,
    jobs: Jobs = None,
    file: TableFlags,
) -> None:
    """Forecast the next dates of each series, with ranges and a backtest."""
    import polars as pl

    from densa.analysis.forecasting import forecast_table
    from densa.encoding.columns import unique_names
    from densa.encoding.table import load_table, open_raw
    from densa.io.writing import csv_text, has_types, restored, write_table
    from densa.model.recipe import recipe_of
    from densa.training.fit import FitOptions

    output.check_page([data], out)
    output.check_table(out, [data])
    # As numbers, long codes would be rounded and 007 would be 7.
    reading = file.options(categorical=(*(file.categorical or ()), *(series or ())))
    raw = open_raw(data, reading, None)
    if target is None and raw.target is None:
        raise DensaError(f"say which column of {raw.name} to forecast, with {setting('target')}.")
    table = load_table(raw, reading, target=target)
    given = pl.concat(block.cells for block in raw.blocks({}))
    if raw.types is None:
        typed = has_types(out) if out else output.as_json
        given = pl.DataFrame([restored(cells, typed) for cells in given])
    given.columns = unique_names(raw.header)
    settings = recipe_of({"recipe": "tuned", "loss": loss}), FitOptions(n_jobs=jobs), seed
    with training_bar() as advance:
        result = forecast_table(table, time, series or None, horizon, *settings, advance, given)
    if out is not None:
        write_table([result.predictions], out)
    elif not output.as_json:
        print(*csv_text([result.predictions]), end="", flush=True)
        stop_if_stdout_is_lost()
    output.result(result, out=out)
    if out is not None:
        output.say(f"Wrote {counted(result.predictions.height, 'forecast')} to {out}.")
    output.write_page(result)
