"""Carry out a command line, and return what Weka would print."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from densa.files.extensions import MODEL, check_extension
from densa.files.saving import check_writable, write_atomically
from densa.weka.fits import Fit, fit_each
from densa.weka.flags import Command, Listing
from densa.weka.folds import Fold, cross_validation, percentage_split
from densa.weka.instances import Instances
from densa.weka.predictions import listed_attributes, prediction_lines
from densa.weka.printout import (
    model_section,
    options_line,
    statistics_section,
    time_line,
    weights_by_node,
)
from densa.weka.reading import read_test, read_training
from densa.weka.statistics import Evaluation, Tested

Tell = Callable[[Sequence[str]], None]

TRAINING, TEST, SPLIT, FOLDS = "training data", "test data", "test split", "cross-validation"


@dataclass
class _Outcome:
    """`tests` go in the order of the printout, each with the seconds that it took."""

    description: str = ""
    build_seconds: float = 0
    tests: dict[str, tuple[list[Tested], float]] = field(default_factory=dict)

    def test(self, name: str, data: Instances, fit: Fit) -> None:
        began, perceptron = time.perf_counter(), fit.trained.perceptron
        tested = Tested(data, perceptron.answers(data), perceptron.prior)
        self.tests[name] = [tested], time.perf_counter() - began


def run(command: Command, tell: Tell) -> str:
    """`tell` hears how the files were read."""
    inputs = [path for path in (command.train, command.test) if path]
    if command.save:
        check_writable(command.save, inputs)
        check_extension(command.save, MODEL)
    if command.listing and command.listing.file:
        check_writable(command.listing.file, filter(None, [*inputs, command.load]))
    # A figure that is undefined or overflows is printed as such.
    with np.errstate(all="ignore"):
        outcome = _load(command, tell) if command.load else _train(command, tell)
        text = _listing(outcome, command.listing) if command.listing else _report(outcome, command)
    return text + "\n"


def _train(command: Command, tell: Tell) -> _Outcome:
    data, columns, notes = read_training(str(command.train), command.target)
    test = read_test(command.test, data.header, columns) if command.test else None
    tell(notes + (test.notes if test else ()))
    if command.listing:
        listed_attributes(command.listing, data.header)  # A bad range is refused before training.
    folds = _folds(data, command)
    is_shown = not command.listing and (command.show_model or command.show_training)
    whole = [np.arange(len(data))] if is_shown or command.save or not folds else []
    fits = fit_each(data, whole + [fold.train for fold in folds], command.settings)

    outcome = _Outcome()
    if whole:
        fit = fits.pop(0)
        outcome = _Outcome(weights_by_node(fit.trained.perceptron), fit.ended - fit.began)
        outcome.test(TRAINING, data, fit)
        if test:
            outcome.test(TEST, test.data, fit)
        if command.save:
            # Imported here, since most runs save nothing and these take time to load.
            from densa.store.model_file import save_model
            from densa.weka.saving import model_of

            save_model(model_of(fit.trained, data, columns, command.settings), Path(command.save))
    if command.split:
        outcome.test(SPLIT, data.take(folds[0].test), fits[0])
    elif folds:
        outcome.tests[FOLDS] = _pooled(data, folds, fits)
    return outcome


def _folds(data: Instances, command: Command) -> list[Fold]:
    if command.split:
        return [percentage_split(len(data), command.split, command.seed)]
    return cross_validation(data, command.folds, command.seed or 0) if command.folds else []


def _pooled(data: Instances, folds: list[Fold], fits: list[Fit]) -> tuple[list[Tested], float]:
    parts = []
    for fold, fit in zip(folds, fits, strict=True):
        held, perceptron = data.take(fold.test), fit.trained.perceptron
        parts.append(Tested(held, perceptron.answers(held), perceptron.prior))
    return parts, time.perf_counter() - min(fit.began for fit in fits)


def _load(command: Command, tell: Tell) -> _Outcome:
    from densa.store.model_file import save_model
    from densa.weka.loading import Loaded

    loaded = Loaded(str(command.load), command.target, tell)
    outcome, prior = _Outcome(loaded.description()), None
    for name, source in ((TRAINING, command.train), (TEST, command.test)):
        if source:
            began = time.perf_counter()
            data, answers = loaded.answers(source)
            prior = data.prior() if name == TRAINING else prior
            outcome.tests[name] = [Tested(data, answers, prior)], time.perf_counter() - began
    if command.save:
        save_model(loaded.model, Path(command.save), loaded.settings)
    return outcome


def _listing(outcome: _Outcome, listing: Listing) -> str:
    name, (parts, _) = outcome.tests.popitem()
    lines = prediction_lines(parts, listing)
    if listing.file:
        write_atomically(listing.file, f"{lines}\n".encode())
    title = f"Predictions {'under' if name == FOLDS else 'on'} {name}"
    return f"\n\n=== {title} ===\n\n{'' if listing.suppress else lines}"


def _report(outcome: _Outcome, command: Command) -> str:
    text = ""
    if command.show_model:
        text += options_line(command.typed_settings) + model_section(outcome.description)
        text += time_line("build model", outcome.build_seconds)
    for name, (parts, seconds) in outcome.tests.items():
        if name == TRAINING and not command.show_training:
            continue
        evaluation = Evaluation(parts)
        if name == FOLDS:
            title = "Stratified cross-validation" if evaluation.classes else "Cross-validation"
            text += time_line(f"perform {name}", seconds) + "\n"
        else:
            title = f"Error on {name}"
            text += time_line(f"test model on {name}", seconds)
        text += statistics_section(title, evaluation, command.show_classes)
    return text
