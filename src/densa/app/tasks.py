"""The Predict room's long tasks. Each gives its files, and the code that makes the same."""

from pathlib import Path

from densa.app import code
from densa.app.files import File
from densa.app.jobs import Json, Progress
from densa.app.tables import Reading
from densa.encoding.reader import ReadOptions
from densa.encoding.table import Table, open_raw, sample_table, sampling_notes, stream_table
from densa.model.file import load_model, save_model
from densa.model.intervals import USUAL_LEVEL
from densa.model.recipe import recipe_of
from densa.report.document import left_out_columns
from densa.training.dataset import dataset_of_table
from densa.training.fit import FitOptions

# As the commands have them.
_FOLDS, _REPEATS, _TEST_SIZE = 5, 2, 0.2


def train(file: File, reading: Reading, progress: Progress) -> Json:
    """On every row, as the Python does: each is scored by a member that did not learn from it."""
    from densa.analysis.training import train_and_test
    from densa.report.render import write_report

    table = _labelled(file, reading)
    dataset = dataset_of_table(table, task=reading.task)
    result = train_and_test(dataset, recipe_of({}), FitOptions(), lambda done, *_: progress(done))
    model, report = f"{file.stem}.densa", f"{file.stem}-report.html"
    save_model(result.model, Path(model), result.settings)
    write_report(result, report)
    estimator = "TabularClassifier" if dataset.head.labels else "TabularRegressor"
    python = [
        f"model = densa.{estimator}(random_state=0).fit(X, y)",
        f"densa.save(model, {model!r})",
    ]
    flags = ["--test-size", "0", "--out", model, "--report", report]
    return {
        "files": {"model": model, "report": report},
        "interrupted": result.interrupted,
        **code.for_table("train", file, reading, table, flags, python),
    }


def compare(file: File, reading: Reading, progress: Progress) -> Json:
    from densa.analysis.comparison import compare_models
    from densa.report.render import write_report

    table, report = _labelled(file, reading), f"{file.stem}-comparison.html"
    dataset = dataset_of_table(Table(table.name, table.frame, table.columns), task=reading.task)
    study = dataset, recipe_of({}), FitOptions(), _FOLDS, _REPEATS
    write_report(compare_models(*study, lambda done, total: progress(done / total)), report)
    python = [f"densa.write_report(densa.compare(X, y, task={dataset.head.task!r}), {report!r})"]
    return {
        "files": {"report": report},
        "notes": sampling_notes(table),
        **code.for_table("compare", file, reading, table, ["--report", report], python),
    }


def fill(file: File, reading: Reading, progress: Progress) -> Json:
    from densa.analysis.filling import find_blanks, train_and_fill
    from densa.report.filling import filling_summary

    out = f"{file.stem}-filled{_suffix(file)}"
    blanks = find_blanks(file.source or file.name, reading.options, out, target=reading.target)
    dataset = dataset_of_table(blanks.table, task=reading.task, test_size=_TEST_SIZE)
    filling = train_and_fill(
        blanks, dataset, recipe_of({}), FitOptions(), lambda done, *_: progress(done)
    )
    return {
        "files": {"table": out},
        "notes": [" ".join(filling_summary(filling)), *left_out_columns(blanks.table.columns)],
        **code.for_table("fill", file, reading, blanks.table, ["--out", out]),
    }


def predict(saved: File, file: File, options: ReadOptions, progress: Progress) -> Json:
    from densa.analysis.prediction import beside_input, predict_blocks
    from densa.io.writing import has_types, separator_like, write_table

    model = load_model(Path(saved.source or saved.name))
    out = f"{file.stem}-predictions{'.xlsx' if _suffix(file).startswith('.xls') else '.csv'}"
    raw = open_raw(file.source or file.name, options, model.encoder.columns)
    table = stream_table(raw, options, model.encoder.columns)
    level = None if model.intervals is None else USUAL_LEVEL
    blocks = predict_blocks(model, table.blocks(), level)
    blocks = beside_input(model, raw, blocks, has_types(out))
    write_table(blocks, out, separator_like(raw.separator))
    return {
        "files": {"table": out},
        "notes": table.notes,
        **code.for_model(saved, model, file, options, level, out),
    }


def _suffix(file: File) -> str:
    """That of the file's own format if densa can write it, and else of the nearest."""
    suffix = Path(file.name).suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods"):
        return ".xlsx"
    return suffix if suffix in (".tsv", ".xlsx", ".xlsm", ".parquet") else ".csv"


def _labelled(file: File, reading: Reading) -> Table:
    source = file.source or file.name
    return sample_table(source, reading.options, target=reading.target, labelled=True)
