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
    from densa.cli.model_argument import open_model
    from densa.cli.progress import telling_of_compiling
    from densa.model.streams import open_stream
    from densa.report.evaluation import describe_evaluation, threshold_notes
    from densa.study.evaluation import labelled_columns
    from densa.study.prediction import watching_for_novelty
    from densa.study.streamed_evaluation import evaluate_blocks

    output = Output(data_only=as_json)
    check_report(report, [model_file, data])
    model = open_model("evaluate", model_file, data)
    stream = open_stream(data, read_options(file), labelled_columns(model), labelled=True)
    with telling_of_compiling():
        evaluation = evaluate_blocks(model, watching_for_novelty(model, stream))
    output.note([*stream.notes, *threshold_notes(model)])
    if as_json:
        print_json(evaluation.to_dict())
    else:
        output.show(describe_evaluation(evaluation, "labelled", output.console.width))
    write_page(evaluation, report, output)
