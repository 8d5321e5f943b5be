"""densa compare"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from typer import Option

from densa.cli.cluster_flag import Cluster, cluster_at
from densa.cli.output import AsJson, Output, complain, print_json
from densa.cli.problem_flags import ProblemFlags
from densa.cli.reading_flags import ColumnFlags, Data, FileFlags, read_options
from densa.cli.report_flag import Report, check_report, write_page
from densa.cli.training_flags import ClassWeights, ControlFlags, Jobs, RecipeFlags, TimeLimit


@dataclass(frozen=True)
class EveryRowFlags(ProblemFlags):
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
    report: Report = None,
    as_json: AsJson = False,
    network: RecipeFlags,
    time_limit: TimeLimit = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    class_weight: ClassWeights = None,
    columns: ColumnFlags,
    file: FileFlags,
) -> None:
    """Cross-validate the network beside the classic models, and say if it earns its place."""
    from densa.cli.progress import counting_bar
    from densa.report.comparison import describe_comparison
    from densa.report.training import describe_problem, describe_recipe
    from densa.study.comparison import compare_models

    output, recipe = Output(data_only=as_json), network.choose()
    controls = ControlFlags(time_limit, jobs, class_weight).choose()
    check_report(report, [data])
    if repeats is None:
        repeats = 2
    elif repeats > 1 and rows.time is not None:
        complain("warning", "--repeats is ignored: with --time there is one way to cut the rows.")
    with cluster_at(cluster, jobs):
        problem = rows.load(data, read_options(file, columns), output)
        output.show(describe_problem(problem))
        output.show([describe_recipe(recipe, network.recipe is not None)])
        with counting_bar("fits") as advance:
            comparison = compare_models(problem, recipe, controls, folds, repeats, advance)
    if as_json:
        print_json(comparison.to_dict())
    else:
        output.show(describe_comparison(comparison))
    write_page(comparison, report, output)
