"""Carry out a command line, and return what Weka would print."""

import re
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from densa.io.files import MODEL, check_writable, write_atomically
from densa.weka import instances, printout
from densa.weka.multilayer_perceptron import PerceptronFit, fit_perceptrons
from densa.weka.options import Command, PredictionListing
from densa.weka.statistics import FoldResult, Statistics

TRAINING, TEST, SPLIT, FOLDS = "training data", "test data", "test split", "cross-validation"


@dataclass
class _Results:
    """`tests` go in the order of the printout, each with the seconds that it took."""

    description: str = ""
    build_seconds: float = 0
    tests: dict[str, tuple[list[FoldResult], float]] = field(default_factory=dict)

    def test(self, name: str, data: instances.Instances, fit: PerceptronFit) -> None:
        began = time.perf_counter()
        self.tests[name] = [_predict(fit, data)], time.perf_counter() - began


def run(command: Command) -> str:
    inputs = [path for path in (command.train, command.test) if path]
    if command.save:
        check_writable(command.save, inputs, MODEL)
    if command.listing and command.listing.file:
        check_writable(command.listing.file, [*inputs, command.load])
    # A figure that is undefined or overflows is printed as such.
    with np.errstate(all="ignore"):
        results = _load(command) if command.load else _train(command)
        if command.listing:
            return _prediction_report(results, command.listing) + "\n"
        return _statistics_report(results, command) + "\n"


def _train(command: Command) -> _Results:
    data, columns = instances.read_training(str(command.train), command.target)
    test = instances.read_test(command.test, data.header, columns) if command.test else None
    if command.listing:  # A bad range is refused before training.
        printout.listed_attributes(command.listing, data.header)
    folds = []
    if command.folds:
        folds = instances.cross_validation(data, command.folds, command.seed or 0)
    elif command.split:
        folds = [instances.percentage_split(len(data), command.split, command.seed)]
    is_shown = not command.listing and (command.show_model or command.show_training)
    all_rows = [np.arange(len(data))] if is_shown or command.save or not folds else []
    fits = fit_perceptrons(data, all_rows + [fold.train for fold in folds], command.options)

    results = _Results()
    if all_rows:
        fit = fits.pop(0)
        results = _Results(printout.weights_by_node(fit.perceptron), fit.ended - fit.began)
        results.test(TRAINING, data, fit)
        if test is not None:
            results.test(TEST, test, fit)
        if command.save:
            # Imported here, since most runs save nothing and these take time to load.
            from densa.model.file import save_model
            from densa.weka.saved_models import model_of

            save_model(model_of(fit, data, columns, command.options), Path(command.save))
    if command.split:
        results.test(SPLIT, data.take(folds[0].test), fits[0])
    elif folds:
        parts = [_predict(fit, data.take(fold.test)) for fold, fit in zip(folds, fits, strict=True)]
        results.tests[FOLDS] = parts, time.perf_counter() - min(fit.began for fit in fits)
    return results


def _predict(fit: PerceptronFit, data: instances.Instances) -> FoldResult:
    return FoldResult(data, fit.perceptron.predict(data), fit.perceptron.prior)


def _load(command: Command) -> _Results:
    from densa.model.file import save_model
    from densa.weka.saved_models import SavedModel

    loaded = SavedModel(str(command.load), command.target)
    results, prior = _Results(loaded.description()), None
    for name, source in ((TRAINING, command.train), (TEST, command.test)):
        if source:
            began = time.perf_counter()
            data, predicted = loaded.predict(source)
            prior = data.prior() if name == TRAINING else prior
            results.tests[name] = [FoldResult(data, predicted, prior)], time.perf_counter() - began
    if command.save:
        save_model(loaded.model, Path(command.save), loaded.stored_settings)
    return results


def _prediction_report(results: _Results, listing: PredictionListing) -> str:
    name, (parts, _) = results.tests.popitem()
    lines = printout.prediction_lines(parts, listing)
    if listing.file:
        write_atomically(listing.file, f"{lines}\n".encode())
    title = f"Predictions {'under' if name == FOLDS else 'on'} {name}"
    return f"\n\n=== {title} ===\n\n{'' if listing.suppress else lines}"


def _statistics_report(results: _Results, command: Command) -> str:
    text = ""
    if command.show_model:
        if command.typed_options:
            words = [f'"{x}"' if re.search(r"\s", x) else x for x in command.typed_options]
            text += f"\nOptions: {' '.join(words)} \n"
        text += f"\n=== Classifier model (full training set) ===\n\n{results.description}\n"
        text += _time_line("build model", results.build_seconds)
    for name, (parts, seconds) in results.tests.items():
        if name == TRAINING and not command.show_training:
            continue
        statistics = Statistics(parts)
        if name == FOLDS:
            title = "Stratified cross-validation" if statistics.classes else "Cross-validation"
            text += _time_line(f"perform {name}", seconds) + "\n"
        else:
            title = f"Error on {name}"
            text += _time_line(f"test model on {name}", seconds)
        text += printout.statistics_section(title, statistics, command.show_classes)
    return text


def _time_line(doing: str, seconds: float) -> str:
    return f"\nTime taken to {doing}: {printout.rounded(seconds, 2)} seconds\n"
