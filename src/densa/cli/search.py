"""densa search"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from densa.cli.cluster_flag import Cluster, cluster_at
from densa.cli.output import AsJson, Output, complain, print_json
from densa.cli.problem_flags import ProblemFlags
from densa.cli.reading_flags import ColumnFlags, Data, FileFlags, read_options
from densa.cli.report_flag import Report, check_report, write_page
from densa.cli.resume_flag import Resume, checkpoint_for
from densa.cli.training_flags import ControlFlags, estimator_settings, layer_sizes

_axis = partial(Option, rich_help_panel="Grid (as for train; repeat a flag to try each value)")


def _single(kind: type, wanted: str) -> Callable[[str], Any]:
    def parse(typed: str) -> Any:
        try:
            return kind(typed)
        except ValueError:
            raise BadParameter(
                f'"{typed}" is not {wanted}. Repeat the flag to try several.'
            ) from None

    return parse


_rates = partial(_axis, metavar="RATE", parser=_single(float, "one number"))
_counts = partial(_axis, metavar="N", parser=_single(int, "one whole number"))


@dataclass(frozen=True)
class GridFlags:
    recipe: Annotated[list[str] | None, _axis(metavar="NAME", help="tuned or plain.")] = None
    hidden: Annotated[list[str] | None, _axis(metavar="SIZES", help="Such as 16,8.")] = None
    activation: Annotated[list[str] | None, _axis(metavar="NAME", help="Such as tanh.")] = None
    optimizer: Annotated[list[str] | None, _axis(metavar="NAME", help="Such as sgd.")] = None
    learning_rate: Annotated[list[float] | None, _rates(help="Step size.")] = None
    loss: Annotated[list[str] | None, _axis(metavar="NAME", help="log or squared.")] = None
    epochs: Annotated[list[int] | None, _counts(help="Most passes.")] = None
    batch_size: Annotated[list[int] | None, _counts(help="Rows per step.")] = None
    patience: Annotated[list[int] | None, _counts(help="Epochs to wait.")] = None
    members: Annotated[list[int] | None, _counts(help="Networks to average.")] = None

    def choices(self) -> dict[str, Any]:
        given = asdict(self) | {"hidden": [layer_sizes(typed) for typed in self.hidden or ()]}
        return {name: values for name, values in given.items() if values}


def search(
    *,
    data: Data,
    rows: ProblemFlags,
    trials: Annotated[
        int | None, Option(metavar="N", help="Try N combinations at random, not all of them.")
    ] = None,
    score_all: Annotated[
        bool, Option("--score-all", help="Show every trial's test score. It is not used to choose.")
    ] = False,
    out: Annotated[Path | None, Option(metavar="MODEL", help="Save the winner here.")] = None,
    resume: Resume = False,
    report: Report = None,
    as_json: AsJson = False,
    grid: GridFlags,
    control: ControlFlags,
    cluster: Cluster = None,
    columns: ColumnFlags,
    file: FileFlags,
) -> None:
    """Try many settings, choose on validation rows, and test the winner."""
    from densa.cli.progress import counting_bar
    from densa.files.extensions import MODEL, check_extension
    from densa.files.saving import check_writable
    from densa.report.search import describe_search
    from densa.report.training import describe_problem
    from densa.store.model_file import save_model
    from densa.study.grids import recipes_of
    from densa.study.search import search_recipes

    output = Output(data_only=as_json)
    recipes, controls = recipes_of(grid.choices(), trials, rows.seed), control.choose()
    if out is not None:
        check_writable(out, [data] if rows.test is None else [data, rows.test])
        check_extension(out, MODEL)
    check_report(report, [data, rows.test], out)
    flags = [rows, grid, control, columns, file]
    checkpoint = checkpoint_for(
        out, [data, rows.test], flags, resume, output, trials=trials, score_all=score_all
    )
    with cluster_at(cluster, control.jobs):
        problem = rows.load(data, read_options(file, columns), output)
        output.show(describe_problem(problem))
        try:
            with counting_bar("trials") as advance:
                result = search_recipes(problem, recipes, controls, score_all, advance, checkpoint)
        except BaseException:
            if checkpoint is not None and checkpoint.begun:
                complain("note", f"the finished trials are in {checkpoint.folder}, for --resume.")
            raise
    if out is not None:
        save_model(result.training.model, out, estimator_settings(problem, controls))
    if checkpoint is not None:
        checkpoint.remove()

    if as_json:
        print_json(result.to_dict() | {"out": out})
    else:
        output.show([*describe_search(result, output.console.width), ""])
    fate = "was not saved: add --out FILE to keep it" if out is None else f"is saved in {out}"
    output.say(f"The winner {fate}.")
    write_page(result, report, output)
