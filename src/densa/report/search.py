"""The document of `search`: the ranked trials, and then the winner's training."""

import shlex
from dataclasses import asdict

from densa import report
from densa.analysis.search import Search, Trial
from densa.model.metrics import Metric
from densa.report.conclusion import conclusion
from densa.report.document import Bold, Document, Plots, Section, TextTable
from densa.report.training import training_details, training_parts
from densa.wording import amount, by_face, counted, figure, setting

_ALWAYS_SHOWN = ("hidden", "learning_rate")
_TITLES = {"name": "recipe", "epochs": "most epochs"}
_TEST_FOOTNOTE = "* Not used for choosing: the best of many test scores flatters its trial."


def build_document(search: Search) -> Document:
    training, flags = search.training, _winning_settings(search)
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
    score = figure(search.best.figure, search.metric if search.chosen else search.loss, True)
    chosen = f"It was chosen by its {loss}, {score}."
    command = [f"{shlex.join(search.command)} {flags}"] if search.command else []
    again = [Section("To train the winner again", lines=command, wide=True)]
    return Document(
        [
            Plots(lambda: report.study_plots.search_sections(search)),
            ranking,
            *(again if command else []),
            *training_parts(training, Bold(f"Best: {flags}")),
        ],
        f'Searching for a model of "{training.model.head.name}"',
        best + conclusion(training.evaluation, training.scored_on),
        [chosen, *training_details(training)],
    )


def _trial_table(search: Search) -> TextTable:
    others = [axis for axis in search.axes if axis not in _ALWAYS_SHOWN]
    header = ["#", "units", "parameters each", "rate"]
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
            f"{trial.parameters // (trial.recipe.members or 1):,}" if trial.parameters else "",
            *(_flag_value(getattr(trial.recipe, axis)) for axis in ["learning_rate", *others]),
            *_figures(trial, search.metric),
        ][: len(header)]
        for rank, trial in enumerate(search.trials, start=1)
    ]
    return TextTable(header, rows, left=[1])


def _winning_settings(search: Search) -> str:
    """All that were given, for every trial or for this one, as the face in use takes them."""
    given = asdict(search.winner or search.best.recipe)
    pairs = [own for own in [("recipe", given.pop("name")), *given.items()] if own[1] is not None]
    return by_face(
        " ".join(setting(name, _flag_value(value, exactly=True)) for name, value in pairs),
        ", ".join(setting(name, value) for name, value in pairs),
    )


def _figures(trial: Trial, metric: str) -> list[str]:
    if trial.failure:
        return ["", "", trial.failure, "", ""]
    losses = map(amount, [trial.training_loss, trial.validation_loss])
    known = (own for own in (trial.validation_score, trial.test_score) if own is not None)
    scores = [figure(own, metric, precise=True) for own in known]
    return [f"{trial.epochs:,}", *losses, *scores, ""]


def _flag_value(value: object, exactly: bool = False) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "0"
    if isinstance(value, float):
        return f"{value:.{17 if exactly and float(f'{value:g}') != value else 6}g}"
    return "" if value is None else str(value)
