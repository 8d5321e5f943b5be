"""The commands that take a table: inspect, train, search and compare."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar

from typer import Context, Exit, Option

from densa.cli.cluster_flag import Cluster, cluster_at
from densa.cli.like import LikeFlag, like_model
from densa.cli.output import PageOutput, complain
from densa.cli.progress import counting_bar, training_bar
from densa.cli.table_flags import Data, DatasetFlags, TableFlags, Target, as_words
from densa.cli.training_flags import FitFlags, GridFlags, RecipeFlags, Resume, checkpoint_for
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


def inspect(*, data: Data, target: Target = None, output: PageOutput, file: TableFlags) -> None:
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
    data: Data,
    rows: DatasetFlags,
    like: LikeFlag = None,
    out: Annotated[Path | None, Option(metavar="MODEL", help="Save the model here.")] = None,
    resume: Resume = False,
    output: PageOutput,
    network: RecipeFlags,
    fitting: FitFlags,
    cluster: Cluster = None,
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
    began = time.monotonic()
    dataset = rows.load(data, file.options(known=older.columns), fitting, network.loss)
    older.warn_of_changes(dataset.columns or ())
    output.say(*describe_dataset(dataset), describe_recipe(recipe, network.recipe is not None))

    options = options._replace(seconds_spent=time.monotonic() - began)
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
    output: PageOutput,
    grid: GridFlags,
    fitting: FitFlags,
    cluster: Cluster = None,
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
    data: Data,
    rows: EveryRowFlags,
    folds: Annotated[int, Option(metavar="N", help="Parts to cut the rows into.")] = 5,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Times to cut them afresh: 2 by default.")
    ] = None,
    metric: MetricName = None,
    output: PageOutput,
    network: RecipeFlags,
    fitting: NoThresholdFlags,
    cluster: Cluster = None,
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
