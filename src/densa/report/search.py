"""The document of `search`: the ranked trials, and then the winner's training."""

from collections.abc import Iterator

from densa.analysis.search import Search, Trial
from densa.model.metrics import Metric
from densa.report.conclusion import conclusion
from densa.report.document import Bold, Document, Plots, Section, TextTable, amount, score
from densa.report.training import training_details, training_parts
from densa.wording import counted

_ALWAYS_SHOWN = ("hidden", "learning_rate")
_TITLES = {"name": "recipe", "epochs": "most epochs"}
_TEST_FOOTNOTE = "* Not used for choosing: the best of many test scores flatters its trial."


def build_document(search: Search) -> Document:
    training, flags = search.training, _winning_flags(search)
    trials, loss = counted(len(search.trials), "trial"), f"validation {search.ranked_by}"
    loss += f" over {search.folds} folds" if search.folds > 1 else ""
    footnotes = [] if search.best.test_score is None else [_TEST_FOOTNOTE]
    ranking = Section(
        "Trials",
        " ".join([f"Ranked by {loss}. What follows this table is of the winner.", *footnotes]),
        table=_trial_table(search),
        wide=True,
        above=[Bold(f"{trials} in {search.seconds:.1f} s, ranked by {loss}")],
        below=footnotes,
    )
    best = f"The best of {trials} is {flags}. " if search.axes else ""
    figure = score(search.best.figure, search.metric if search.chosen else search.loss)
    chosen = f"It was chosen by its {loss}, {figure}."
    return Document(
        [Plots(lambda: _plots(search)), ranking, *training_parts(training, Bold(f"Best: {flags}"))],
        f'Searching for a model of "{training.model.head.name}"',
        best + conclusion(training.evaluation, training.scored_on),
        [chosen, *training_details(training)],
    )


def _plots(search: Search) -> Iterator[Section]:
    from densa.report.model_plots import search_sections

    return search_sections(search)


def _trial_table(search: Search) -> TextTable:
    others = [axis for axis in search.axes if axis not in _ALWAYS_SHOWN]
    header = ["#", "layers", "parameters", "rate"]
    header += [_TITLES.get(axis, axis.replace("_", " ")) for axis in others]
    header += ["epochs", "training loss", "validation loss"]
    if search.chosen:
        header.append(f"validation {search.chosen.title}")
    if search.best.test_score is not None:
        header.append(f"test {(search.chosen or Metric(search.metric)).title}*")
    rows = [
        [
            "" if trial.failure else rank,
            _flag_value(trial.recipe.hidden),
            "" if trial.failure else f"{trial.parameters:,}",
            *(_flag_value(getattr(trial.recipe, axis)) for axis in ["learning_rate", *others]),
            *_figures(trial, search.metric),
        ][: len(header)]
        for rank, trial in enumerate(search.trials, start=1)
    ]
    return TextTable(header, rows, left=[1])


def _winning_flags(search: Search) -> str:
    """The winner's value on each axis, as `densa train` takes it."""
    axes = list(search.axes)
    if axes and search.best.recipe.name != "plain":
        axes.insert(0, "name")  # Without it, naming a layer or a rate would select plain.
    if axes and search.best.recipe.name == "plain" and search.best.recipe.members != 1:
        axes.append("members")  # The search itself may have chosen to average several.
    flags = {axis: "recipe" if axis == "name" else axis.replace("_", "-") for axis in axes}
    values = {flag: _flag_value(getattr(search.best.recipe, axis)) for axis, flag in flags.items()}
    return " ".join(f"--{flag} {value}" for flag, value in values.items()) or "the only trial"


def _figures(trial: Trial, metric: str) -> list[str]:
    if trial.failure:
        return ["", "", trial.failure, "", ""]
    losses = map(amount, [trial.training_loss, trial.validation_loss])
    scores = [score(x, metric) for x in (trial.validation_score, trial.test_score) if x is not None]
    return [f"{trial.epochs:,}", *losses, *scores, ""]


def _flag_value(setting: object) -> str:
    if isinstance(setting, tuple):
        return ",".join(map(str, setting)) or "0"
    return "" if setting is None else f"{setting:g}" if isinstance(setting, float) else str(setting)
