"""The Predict room's long tasks. Each is the command of its name, run as the page shows it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol

from densa.analysis.filling import Filling
from densa.app import code
from densa.app.files import File
from densa.app.jobs import Json, Progress
from densa.app.tables import Reading, read
from densa.findings import muted
from densa.model.file import load_model
from densa.model.intervals import USUAL_LEVEL
from densa.report.filling import filling_summary

Name = Literal["train", "compare", "fill", "forecast", "predict", "evaluate"]


class Commands(Protocol):
    """The command line supplies these, since it is the layer above."""

    def settings(self, name: str) -> set[str]: ...

    def run(self, words: Sequence[str], on_progress: Progress) -> object: ...


def run(
    commands: Commands, name: Name, inputs: Sequence[File], reading: Reading, progress: Progress
) -> Json:
    """`inputs` are any model, and then the table. A setting that the command lacks is left out."""
    *saved, file = inputs
    files, flags = _outputs(name, file), reading.flags(commands.settings(name))
    model = load_model(Path(saved[0].source or saved[0].name)) if saved else None
    level = USUAL_LEVEL if model and model.intervals and name == "predict" else None
    flags += ["--interval", str(level)] if level else []
    flags += ["--with-input"] if name == "predict" else []
    for role, path in files.items():
        flags += ["--report" if role == "report" else "--out", path]
    ended = commands.run([name, *(f.source or f.name for f in inputs), *flags], progress)
    if not all(Path(path).exists() for path in files.values()):
        raise KeyboardInterrupt

    words = [name, *(own.name for own in inputs), *flags]
    if model and name == "predict":
        rows = code.read_table(file, reading, "like=model")
        python = code.predicting(saved[0], model, rows, level)
    elif name in ("train", "compare"):
        with muted():
            python = code.learning(file, reading, read(file, reading, labelled=True), files)
    else:
        python = []
    return {
        "files": files,
        "interrupted": isinstance(ended, int),
        "summary": list(filling_summary(ended)) if isinstance(ended, Filling) else [],
        **code.both(words, python),
    }


def _outputs(name: Name, file: File) -> dict[str, str]:
    """A filled copy has the file's own format if densa can write it, and else the nearest."""
    stem, suffix = file.stem, Path(file.name).suffix.lower()
    is_workbook = suffix in (".xls", ".xlsb", ".xlsm", ".xlsx", ".ods")
    nearest = ".xlsx" if is_workbook else ".csv"
    own = suffix if suffix in (".tsv", ".xlsm", ".parquet") else nearest
    return {
        "train": {"model": f"{stem}.densa", "report": f"{stem}-report.html"},
        "compare": {"report": f"{stem}-comparison.html"},
        "fill": {"table": f"{stem}-filled{own}"},
        "forecast": {"table": f"{stem}-forecast{nearest}", "report": f"{stem}-forecast.html"},
        "predict": {"table": f"{stem}-predictions{nearest}"},
        "evaluate": {"report": f"{stem}-check.html"},
    }[name]
