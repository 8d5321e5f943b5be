"""densa explain"""

from typing import Annotated

from typer import Option

from densa.cli.output import AsJson, Output, print_json
from densa.cli.reading_flags import Data, FileFlags, ModelFile, read_options
from densa.cli.report_flag import Report, check_report, write_page


def explain(
    *,
    model_file: ModelFile,
    data: Data,
    seed: Annotated[int, Option(metavar="N", min=0, help="Fixes the shuffles.")] = 0,
    report: Report = None,
    as_json: AsJson = False,
    file: FileFlags,
) -> None:
    """Show which columns a saved model leans on, and how, from a table with the right answers."""
    from densa.cli.model_argument import open_model
    from densa.cli.progress import counting_bar
    from densa.model.streams import sample_table, sampling_notes
    from densa.report.explanation import describe_explanation
    from densa.study.evaluation import labelled_columns
    from densa.study.explanation import explain_model

    output = Output(data_only=as_json)
    check_report(report, [model_file, data])
    model = open_model("explain", model_file, data)
    table = sample_table(data, read_options(file), like=labelled_columns(model), labelled=True)
    output.note([*table.notes, *sampling_notes(table)])
    with counting_bar("columns") as advance:
        y = table.frame[model.target.name].to_numpy()
        explanation = explain_model(model, table.frame, y, seed, advance)
    if as_json:
        print_json(explanation.to_dict())
    else:
        output.show(describe_explanation(explanation))
    write_page(explanation, report, output)
