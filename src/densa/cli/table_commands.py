"""The commands that take a table: inspect, train, search and compare."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar

from typer import Context, Exit, Option

from densa.cli.cluster_flag import Cluster, cluster_at
from densa.cli.like import LikeFlag, like_model
from densa.cli.output import AsJson, Output, Report, check_report, complain
from densa.cli.table_flags import (
    ColumnFlags,
    Data,
    DatasetFlags,
    FileFlags,
    Target,
    as_words,
    read_options,
)
from densa.cli.training_flags import (
    ClassWeights,
    FitFlags,
    GridFlags,
    Jobs,
    Positive,
    RecipeFlags,
    Resume,
    TimeLimit,
    checkpoint_for,
    class_weights,
)
from densa.errors import DensaError
from densa.findings import muted, warn
from densa.io.files import MODEL, beside_any_file, check_writable, expanded, is_model
from densa.wording import file_name, setting

INTERRUPTED = 130

MetricName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Rank by accuracy, balanced_accuracy, roc_auc, log_loss, f1 (or f1:CLASS), rmse, mae "
        "or deviance.",
    ),
]


def inspect(
    *,
    data: Data,
    target: Target = None,
    report: Report = None,
    as_json: AsJson = False,
    columns: ColumnFlags,
    file: FileFlags,
) -> None:
    """Show how a table is read, column by column; or what a saved model is."""
    from densa.analysis.inspection import inspect_table
    from densa.encoding.table import sample_table

    check_report(report, [data])
    if is_model(expanded(data)):
        return _inspect_model(data, report, as_json)
    table = sample_table(data, read_options(file, columns), target=target, needs_all_rows=True)
    output, inspection = Output(data_only=as_json), inspect_table(table)
    output.result(inspection, as_json)
    output.write_page(inspection, report)


def _inspect_model(source: str, report: Path | None, as_json: bool) -> None:
    from densa.analysis.model_card import card_of
    from densa.model.file import load_with_settings

    output, card = Output(data_only=as_json), card_of(source, *load_with_settings(Path(source)))
    with muted() as findings:  # They are the result here, so they do not go to stderr.
        findings += card.findings
        output.result(card, as_json)
        output.write_page(card, report)


def train(
    *,
    context: Context,
    data: Data,
    rows: DatasetFlags,
    like: LikeFlag = None,
    out: Annotated[Path | None, Option(metavar="MODEL", help="Save the model here.")] = None,
    resume: Resume = False,
    report: Report = None,
    as_json: AsJson = False,
    network: RecipeFlags,
    fitting: FitFlags,
    cluster: Cluster = None,
    columns: ColumnFlags,
    file: FileFlags,
) -> None:
    """Train a model on a table, and test it on rows that it has not seen."""
    from densa.analysis.training import train_and_test
    from densa.cli.progress import training_bar
    from densa.encoding.table import sample_table
    from densa.model.file import save_model
    from densa.report.training import describe_dataset, describe_recipe

    output, sources, older = Output(data_only=as_json), [data, rows.test], like_model(like, context)
    rows, network = older.applied_to(rows), older.applied_to(network)
    fitting, file = older.applied_to(fitting), older.applied_to(file)
    sources += [str(like)] if like else []
    recipe = network.choose()
    options = fitting.choose()
    weights = class_weights(fitting.class_weight)
    if cluster is not None and recipe.name != "best":
        raise DensaError("only --recipe best trains on a cluster. Add that, or drop --cluster.")
    _check_outputs(out, report, sources)
    checkpoint = checkpoint_for(
        out, sources, [rows, network, fitting, columns, file], resume, output
    )
    reading = replace(read_options(file, columns), known=older.columns)
    began = time.monotonic()
    table = sample_table(data, reading, target=rows.target, labelled=True, needs_all_rows=True)
    dataset = rows.load(data, reading, weights, network.loss, fitting.positive, table=table)
    older.warn_of_changes(dataset.columns or ())
    output.show([*describe_dataset(dataset), describe_recipe(recipe, network.recipe is not None)])

    options = options._replace(seconds_spent=time.monotonic() - began)
    with cluster_at(cluster, fitting.jobs), training_bar() as advance:
        refit = out is not None
        training = train_and_test(dataset, recipe, options, advance, checkpoint, refit=refit)
    if training.interrupted:  # An unfinished model, or its page, never replaces a file.
        out, report = (path and beside_any_file(path, "interrupted") for path in (out, report))
    if out is not None:
        save_model(training.model, out, training.settings)
    if checkpoint is not None and not training.interrupted:
        checkpoint.remove()

    output.result(training, as_json, out=out)
    model = "Interrupted. The best model so far" if training.interrupted else "The model"
    _say_where_saved(model, out, as_json, output)
    if training.interrupted and checkpoint is not None and checkpoint.begun:
        output.say("To go on, run the same command with --resume.")
    output.write_page(training, report)
    if training.interrupted:
        raise Exit(INTERRUPTED)


def search(
    *,
    data: Data,
    rows: DatasetFlags,
    trials: Annotated[
        int | None, Option(metavar="N", help="Try N combinations at random, not all of them.")
    ] = None,
    folds: Annotated[
        int | None,
        Option(metavar="N", help="Cross-validate on N parts: 5 on a small table, else 1 split."),
    ] = None,
    metric: MetricName = None,
    score_all: Annotated[
        bool, Option("--score-all", help="Show every trial's test score. It is not used to choose.")
    ] = False,
    out: Annotated[Path | None, Option(metavar="MODEL", help="Save the winner here.")] = None,
    resume: Resume = False,
    report: Report = None,
    as_json: AsJson = False,
    grid: GridFlags,
    fitting: FitFlags,
    cluster: Cluster = None,
    columns: ColumnFlags,
    file: FileFlags,
) -> None:
    """Try many settings, choose on validation rows, and test the winner."""
    from densa.analysis.search import loss_for_task, recipes_of, search_recipes
    from densa.cli.progress import counting_bar
    from densa.model.file import save_model
    from densa.report.training import describe_dataset

    output, sources = Output(data_only=as_json), [data, rows.test]
    recipes = recipes_of(grid.choices(), trials, rows.seed)
    options, weights = fitting.choose(), class_weights(fitting.class_weight)
    _check_outputs(out, report, sources)
    flags = [rows, grid, fitting, columns, file]
    more = {"trials": trials, "folds": folds, "metric": metric, "score_all": score_all}
    checkpoint = checkpoint_for(out, sources, flags, resume, output, **more)
    with cluster_at(cluster, fitting.jobs):
        reading, loss = read_options(file, columns), loss_for_task(recipes)
        dataset = rows.load(
            data, reading, weights, loss, sample_only=True, positive=fitting.positive
        )
        output.show(describe_dataset(dataset))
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

    output.show([] if as_json else [""])
    output.result(result, as_json, out=out)
    _say_where_saved("The winner", out, as_json, output)
    command = ("densa", "train", file_name(data), *as_words(rows, fitting, columns, file))
    output.write_page(replace(result, command=command), report)


@dataclass(frozen=True)
class EveryRowFlags(DatasetFlags):
    """Each row takes its turn in a test fold, so there are no flags for setting some aside."""

    test_size: ClassVar[float] = 0  # type: ignore[misc]
    test: ClassVar[None] = None  # type: ignore[misc]


def compare(
    *,
    data: Data,
    rows: EveryRowFlags,
    folds: Annotated[int, Option(metavar="N", help="Parts to cut the rows into.")] = 5,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Times to cut them afresh: 2 by default.")
    ] = None,
    metric: MetricName = None,
    report: Report = None,
    as_json: AsJson = False,
    network: RecipeFlags,
    time_limit: TimeLimit = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    class_weight: ClassWeights = None,
    positive: Positive = None,
    columns: ColumnFlags,
    file: FileFlags,
) -> None:
    """Cross-validate the network beside the classic models, and say if it earns its place."""
    from densa.analysis.comparison import compare_models
    from densa.cli.progress import counting_bar
    from densa.report.training import describe_dataset, describe_recipe

    output, recipe = Output(data_only=as_json), network.choose()
    options = FitFlags(time_limit, jobs, positive=positive).choose()
    weights = class_weights(class_weight)
    check_report(report, [data])
    if repeats is None:
        repeats = 2
    elif repeats > 1 and rows.time is not None:
        warn(
            "ignored", f"{setting('repeats')} is ignored: rows in time can be cut in only one way."
        )
    with cluster_at(cluster, jobs):
        reading = read_options(file, columns)
        dataset = rows.load(
            data, reading, weights, recipe.loss, sample_only=True, positive=positive
        )
        output.show(
            [*describe_dataset(dataset), describe_recipe(recipe, network.recipe is not None)]
        )
        with counting_bar("fits") as advance:
            comparison = compare_models(dataset, recipe, options, folds, repeats, advance, metric)
    output.show([] if as_json else [""])
    output.result(comparison, as_json)
    output.write_page(comparison, report)


def _check_outputs(out: Path | None, report: Path | None, sources: list[str | None]) -> None:
    if out is not None:
        check_writable(out, sources, MODEL)
    check_report(report, sources, out)


def _say_where_saved(model: str, out: Path | None, as_json: bool, output: Output) -> None:
    output.show([] if as_json else [""])
    where = "was not saved: add --out FILE to keep it" if out is None else f"is saved in {out}"
    output.say(f"{model} {where}.")
