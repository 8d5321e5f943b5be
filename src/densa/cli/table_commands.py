"""The commands that take a table: inspect, train, search, compare, fill and forecast."""

from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, ClassVar, Literal

from typer import Context, Exit

from densa.cli.cluster_flag import CLUSTER, cluster_at
from densa.cli.flags import DATA, TABLE_OUT, TARGET, as_words, flag, switch
from densa.cli.like import LIKE, like_model
from densa.cli.output import Output, PageOutput, complain, stop_if_stdout_is_lost
from densa.cli.progress import counting_bar, training_bar
from densa.cli.table_flags import DatasetFlags, TableFlags
from densa.cli.training_flags import JOBS, RESUME, FitFlags, GridFlags, RecipeFlags, checkpoint_for
from densa.errors import DensaError
from densa.findings import muted, warn
from densa.io.files import MODEL, beside_any_file, check_writable, expanded, is_model
from densa.wording import counted, file_name, setting

if TYPE_CHECKING:
    from densa.analysis.filling import Filling

INTERRUPTED = 130

METRIC = flag(
    "NAME",
    "Rank by accuracy, balanced_accuracy, roc_auc, log_loss, f1 (or f1:CLASS), rmse, mae "
    "or deviance.",
)


def inspect(
    *, data: str = DATA, target: str | None = TARGET, output: PageOutput, file: TableFlags
) -> None:
    """Show how a table is read, column by column; or what a saved model is."""
    from densa.analysis.inspection import inspect_table
    from densa.encoding.table import sample_table

    output.check_page([data])
    if is_model(expanded(data)):
        return _inspect_model(data, output)
    table = sample_table(data, file.options(), target=target, needs_all_rows=True)
    output.result(inspection := inspect_table(table))
    output.write_page(inspection)


def _inspect_model(source: str, output: PageOutput) -> None:
    from densa.analysis.model_card import card_of
    from densa.model.file import load_with_settings

    card = card_of(source, *load_with_settings(Path(source)))
    with muted() as findings:  # They are the result here, so they do not go to stderr.
        findings += card.findings
        output.result(card)
        output.write_page(card)


def train(
    *,
    context: Context,
    data: str = DATA,
    rows: DatasetFlags,
    like: Path | None = LIKE,
    out: Path | None = flag("MODEL", "Save the model here."),
    resume: bool = RESUME,
    output: PageOutput,
    network: RecipeFlags,
    fitting: FitFlags,
    cluster: str | None = CLUSTER,
    file: TableFlags,
) -> None:
    """Train a model on a table, and test it on rows that it has not seen."""
    from densa.analysis.training import train_and_test
    from densa.model.file import save_model
    from densa.report.training import describe_dataset, describe_recipe

    older = like_model(like, context)
    rows, network = older.applied_to(rows), older.applied_to(network)
    fitting, file = older.applied_to(fitting), older.applied_to(file)
    sources = [data, rows.test, str(like) if like else None]
    recipe, options = network.choose(), fitting.choose()
    if cluster is not None and recipe.name != "best":
        raise DensaError("only --recipe best trains on a cluster. Add that, or drop --cluster.")
    _check_outputs(out, output, sources)
    checkpoint = checkpoint_for(out, sources, [rows, network, fitting, file], resume, output)
    began = monotonic()
    dataset = rows.load(data, file.options(known=older.columns), fitting, network.loss)
    older.warn_of_changes(dataset.columns or ())
    output.say(*describe_dataset(dataset), describe_recipe(recipe, network.recipe is not None))

    options = options._replace(seconds_spent=monotonic() - began)
    with cluster_at(cluster, fitting.jobs), training_bar() as advance:
        training = train_and_test(dataset, recipe, options, advance, checkpoint, refit=bool(out))
    if training.interrupted:  # An unfinished model, or its page, never replaces a file.
        out, output.report = (p and beside_any_file(p, "interrupted") for p in (out, output.report))
    if out is not None:
        save_model(training.model, out, training.settings)
    if checkpoint is not None and not training.interrupted:
        checkpoint.remove()

    output.result(training, out=out)
    model = "Interrupted. The best model so far" if training.interrupted else "The model"
    _say_where_saved(model, out, output)
    if training.interrupted and checkpoint is not None and checkpoint.begun:
        output.say("To go on, run the same command with --resume.")
    output.write_page(training)
    if training.interrupted:
        raise Exit(INTERRUPTED)


def search(
    *,
    data: str = DATA,
    rows: DatasetFlags,
    trials: int | None = flag("N", "Try N combinations at random, not all of them."),
    folds: int | None = flag("N", "Cross-validate on N parts: 5 on a small table, else 1 split."),
    metric: str | None = METRIC,
    score_all: bool = switch(
        "--score-all", "Show every trial's test score. It is not used to choose."
    ),
    out: Path | None = flag("MODEL", "Save the winner here."),
    resume: bool = RESUME,
    output: PageOutput,
    grid: GridFlags,
    fitting: FitFlags,
    cluster: str | None = CLUSTER,
    file: TableFlags,
) -> None:
    """Try many settings, choose on validation rows, and test the winner."""
    from densa.analysis.search import loss_for_task, recipes_of, search_recipes
    from densa.model.file import save_model
    from densa.report.training import describe_dataset

    recipes, options = recipes_of(grid.choices(), trials, rows.seed), fitting.choose()
    _check_outputs(out, output, sources := [data, rows.test])
    more = {"trials": trials, "folds": folds, "metric": metric, "score_all": score_all}
    checkpoint = checkpoint_for(out, sources, [rows, grid, fitting, file], resume, output, **more)
    with cluster_at(cluster, fitting.jobs):
        dataset = rows.load(data, file.options(), fitting, loss_for_task(recipes), sample_only=True)
        output.say(*describe_dataset(dataset))
        try:
            with counting_bar("trials") as advance:
                study = dataset, recipes, options, folds, score_all, advance, checkpoint, metric
                result = search_recipes(*study, refit=out is not None)
        except BaseException:
            if checkpoint is not None and checkpoint.begun:
                complain("note", f"the finished trials are in {checkpoint.folder}, for --resume.")
            raise
    if out is not None:
        save_model(result.training.model, out, result.training.settings)
    if checkpoint is not None:
        checkpoint.remove()

    output.result(result, after_a_gap=True, out=out)
    _say_where_saved("The winner", out, output)
    command = ("densa", "train", file_name(data), *as_words(rows, fitting, file))
    output.write_page(replace(result, command=command))


@dataclass(frozen=True)
class EveryRowFlags(DatasetFlags):
    """Each row takes its turn in a test fold, so there are no flags for setting some aside."""

    test_size: ClassVar[float] = 0  # type: ignore[misc]
    test: ClassVar[None] = None  # type: ignore[misc]


@dataclass(frozen=True)
class NoThresholdFlags(FitFlags):
    min_recall: ClassVar[None] = None  # type: ignore[misc]
    miss_cost: ClassVar[None] = None  # type: ignore[misc]


def compare(
    *,
    data: str = DATA,
    rows: EveryRowFlags,
    folds: int = flag("N", "Parts to cut the rows into.", default=5),
    repeats: int | None = flag("N", "Times to cut them afresh: 2 by default."),
    metric: str | None = METRIC,
    output: PageOutput,
    network: RecipeFlags,
    fitting: NoThresholdFlags,
    cluster: str | None = CLUSTER,
    file: TableFlags,
) -> None:
    """Cross-validate the network beside the classic models, and say if it earns its place."""
    from densa.analysis.comparison import compare_models
    from densa.report.training import describe_dataset, describe_recipe

    recipe, options = network.choose(), fitting.choose()
    output.check_page([data])
    if repeats is None:
        repeats = 2
    elif repeats > 1 and rows.time is not None:
        flag = setting("repeats")
        warn("ignored", f"{flag} is ignored: rows in time can be cut in only one way.")
    with cluster_at(cluster, fitting.jobs):
        dataset = rows.load(data, file.options(), fitting, recipe.loss, sample_only=True)
        output.say(*describe_dataset(dataset), describe_recipe(recipe, network.recipe is not None))
        with counting_bar("fits") as advance:
            comparison = compare_models(dataset, recipe, options, folds, repeats, advance, metric)
    output.result(comparison, after_a_gap=True)
    output.write_page(comparison)


def _check_outputs(out: Path | None, output: PageOutput, sources: list[str | None]) -> None:
    if out is not None:
        check_writable(out, sources, MODEL)
    output.check_page(sources, out)


def _say_where_saved(model: str, out: Path | None, output: PageOutput) -> None:
    where = "was not saved: add --out FILE to keep it" if out is None else f"is saved in {out}"
    output.say(*[] if output.as_json else [""], f"{model} {where}.")


def fill(
    *,
    data: str = DATA,
    rows: DatasetFlags,
    out: Path = flag("FILE", "The copy to write, best in DATA's format.", default=...),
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


def forecast(
    *,
    data: str = DATA,
    target: str | None = TARGET,
    time: str | None = flag("COL", "The dates, or step numbers; found if not given."),
    series: list[str] | None = flag(
        "COL", "A column that tells series apart; found if none is given."
    ),
    horizon: int | None = flag(
        "N", "Steps to forecast; by default, to the last row with no target."
    ),
    loss: Literal["squared", "absolute"] = flag(
        None, "squared forecasts the mean, and absolute the median.", default="squared"
    ),
    out: Path | None = TABLE_OUT,
    output: PageOutput,
    seed: int = flag("N", "Fixes the result.", default=0, min=0, max=2**32 - 1),
    jobs: int | None = JOBS,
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
