"""A search's ranked trials and its winner, for the terminal."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from densa.report.text import Cells, amount, grid, line, score
from densa.report.training import describe_training
from densa.study.search import Search, Trial
from densa.wording import counted

_ALWAYS_SHOWN = ("hidden", "learning_rate")
_TITLES = {"name": "recipe", "epochs": "most epochs"}


def describe_search(search: Search, width: int) -> Iterator[RenderableType]:
    trials = counted(len(search.trials), "trial")
    yield ""
    yield line(f"{trials} in {search.seconds:.1f} s, ranked by validation {search.loss}", "bold")
    yield grid(*trial_table(search), left=[1])
    if search.best.test_score is not None:
        yield line("* Not used for choosing: the best of many test scores flatters its trial.")
    yield ""
    yield line(f"Best: {winning_flags(search)}", "bold")
    yield from describe_training(search.training, width)


def trial_table(search: Search) -> Cells:
    others = [axis for axis in search.axes if axis not in _ALWAYS_SHOWN]
    header = ["#", "layers", "parameters", "rate"]
    header += [_TITLES.get(axis, axis.replace("_", " ")) for axis in others]
    header += ["epochs", "training loss", "validation loss"]
    if search.best.test_score is not None:
        header.append(f"test {search.metric}*")
    rows = [
        [
            "" if trial.failure else rank,
            _typed(trial.recipe.hidden),
            "" if trial.failure else f"{trial.parameters:,}",
            *(_typed(getattr(trial.recipe, axis)) for axis in ["learning_rate", *others]),
            *_figures(trial, search.metric),
        ][: len(header)]
        for rank, trial in enumerate(search.trials, start=1)
    ]
    return header, rows


def winning_flags(search: Search) -> str:
    """The winner's value on each axis, as `densa train` takes it."""
    axes = list(search.axes)
    if axes and search.best.recipe.name == "tuned":
        axes.insert(0, "name")  # Without it, naming a layer or a rate would select plain.
    flags = {axis: "recipe" if axis == "name" else axis.replace("_", "-") for axis in axes}
    values = {flag: _typed(getattr(search.best.recipe, axis)) for axis, flag in flags.items()}
    return " ".join(f"--{flag} {value}" for flag, value in values.items()) or "the only trial"


def _figures(trial: Trial, metric: str) -> list[str]:
    if trial.failure:
        return ["", "", trial.failure, ""]
    tested = "" if trial.test_score is None else score(trial.test_score, metric)
    return [f"{trial.epochs:,}", amount(trial.training_loss), amount(trial.validation_loss), tested]


def _typed(setting: Any) -> str:
    if isinstance(setting, tuple):
        return ",".join(map(str, setting)) or "0"
    return "" if setting is None else f"{setting:g}" if isinstance(setting, float) else str(setting)
