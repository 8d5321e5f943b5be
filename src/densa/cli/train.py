"""densa train"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from densa.cli.output import AsJson, Output, print_json
from densa.cli.problem_flags import ProblemFlags
from densa.cli.reading_flags import ColumnFlags, Data, FileFlags, read_options
from densa.cli.report_flag import Report, check_report, write_page
from densa.cli.resume_flag import Resume, checkpoint_for
from densa.cli.training_flags import ControlFlags, RecipeFlags, estimator_settings

INTERRUPTED = 130


def train(
    *,
    data: Data,
    rows: ProblemFlags,
    out: Annotated[Path | None, Option(metavar="MODEL", help="Save the model here.")] = None,
    resume: Resume = False,
    report: Report = None,
    as_json: AsJson = False,
    network: RecipeFlags,
    control: ControlFlags,
    columns: ColumnFlags,
    file: FileFlags,
) -> None:
    """Train a model on a table, and test it on rows that it has not seen."""
    from densa.cli.progress import training_bar
    from densa.files.extensions import MODEL, check_extension
    from densa.files.saving import check_writable
    from densa.report.training import (
        describe_problem,
        describe_recipe,
        describe_streaming,
        describe_training,
    )
    from densa.store.model_file import save_model
    from densa.study.training import train_and_test

    output = Output(data_only=as_json)
    recipe, controls = network.choose(), control.choose()
    if out is not None:
        check_writable(out, [data] if rows.test is None else [data, rows.test])
        check_extension(out, MODEL)
    check_report(report, [data, rows.test], out)
    flags = [rows, network, control, columns, file]
    checkpoint = checkpoint_for(out, [data, rows.test], flags, resume, output)
    problem, tables = rows.load_with_tables(data, read_options(file, columns), output)
    output.show(describe_streaming(tables))
    output.show([*describe_problem(problem), describe_recipe(recipe, network.recipe is not None)])

    with training_bar() as advance:
        training = train_and_test(
            problem, recipe, controls, advance, tables=tables, checkpoint=checkpoint
        )
    output.note(training.notes)
    if out is not None:
        save_model(training.model, out, estimator_settings(problem, controls))
    if checkpoint is not None and not training.interrupted:
        checkpoint.remove()

    if as_json:
        print_json(training.to_dict() | {"out": out})
    else:
        output.show([*describe_training(training, output.console.width), ""])
    model = "Interrupted. The best model so far" if training.interrupted else "The model"
    fate = "was not saved: add --out FILE to keep it" if out is None else f"is saved in {out}"
    output.say(f"{model} {fate}.")
    if training.interrupted and checkpoint is not None and checkpoint.begun:
        output.say("To go on, run the same command with --resume.")
    write_page(training, report, output)
    if training.interrupted:
        raise Exit(INTERRUPTED)
