"""densa evaluate"""

from densa.cli.output import AsJson, Output, print_json
from densa.cli.reading_flags import Data, FileFlags, ModelFile, read_options
from densa.cli.report_flag import Report, check_report, write_page


def evaluate(
    *,
    model_file: ModelFile,
    data: Data,
    report: Report = None,
    as_json: AsJson = False,
    file: FileFlags,
) -> None:
    """Score a saved model on a table that holds the right answers."""
    from densa.cli.progress import announce_compiling
    from densa.engine.compiler import compile_notice
    from densa.model.tables import load_table
    from densa.report.evaluation import describe_evaluation
    from densa.store.model_file import load_model
    from densa.study.evaluation import evaluate_model, labelled_columns

    output = Output(data_only=as_json)
    check_report(report, [model_file, data])
    model = load_model(model_file)
    table = load_table(data, read_options(file), like=labelled_columns(model), labelled=True)
    output.note(table.notes)
    model.encoder.warn_of_novelty(table.frame)
    with compile_notice(announce_compiling):
        evaluation = evaluate_model(model, table.frame, table.frame[model.target.name].to_numpy())
    if as_json:
        print_json(evaluation.to_dict())
    else:
        output.show(describe_evaluation(evaluation, "labelled", output.console.width))
    write_page(evaluation, report, output)
