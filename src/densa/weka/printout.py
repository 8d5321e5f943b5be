"""The sections of Weka's output, to the last space: scripts parse them."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from string import ascii_lowercase

import numpy as np

from densa.weka.formats import aligned, in_full, rate, short
from densa.weka.perceptron import Perceptron, input_names
from densa.weka.statistics import Evaluation, kappa, weighted_average

_RATE_COLUMNS = {
    "TP Rate": 9,
    "FP Rate": 9,
    "Precision": 11,
    "Recall": 9,
    "F-Measure": 11,
    "MCC": 9,
    "ROC Area": 10,
    "PRC Area": 10,
}


def options_line(words: Sequence[str]) -> str:
    shown = [f'"{word}"' if re.search(r"\s", word) else word for word in words if word]
    return f"\nOptions: {' '.join(shown)} \n" if words else ""


def time_line(doing: str, seconds: float) -> str:
    return f"\nTime taken to {doing}: {short(seconds, 2)} seconds\n"


def model_section(description: str) -> str:
    return f"\n=== Classifier model (full training set) ===\n\n{description}\n"


def weights_by_node(perceptron: Perceptron) -> str:
    """Nodes are numbered from the outputs, and then from the first hidden layer on."""
    *hidden, output = layers = perceptron.network.layers
    first_nodes = list(accumulate([layer.fan_out for layer in (output, *hidden)], initial=0))
    names = input_names(perceptron.header, perceptron.one_hot)
    sources = [[f"Attrib {name}" for name in names]]
    sources += [
        [f"Node {n}" for n in range(*first_nodes[k : k + 2])] for k in range(1, len(layers))
    ]
    lines = []
    for k, layer in enumerate((output, *hidden)):
        kind = "Sigmoid" if layer.activation == "sigmoid" else "Linear"
        for unit, weights in enumerate(np.vstack([layer.bias, layer.weights]).T.tolist()):
            lines += [f"{kind} Node {first_nodes[k] + unit}", "    Inputs    Weights"]
            named = zip(["Threshold", *sources[k - 1]], weights, strict=True)
            lines += [f"    {name}    {in_full(weight)}" for name, weight in named]
    for node, label in enumerate(perceptron.header.classes or [""]):
        lines += [f"Class {label}", "    Input", f"    Node {node}"]
    return _joined(lines)


def statistics_section(title: str, evaluation: Evaluation, by_class: bool) -> str:
    if not evaluation.classes:
        return _section(title, _summary(evaluation, None))
    confusion = evaluation.confusion()
    sections = [_section(title, _summary(evaluation, confusion))]
    if by_class:
        sections.append(_section("Detailed Accuracy By Class", _rates(evaluation, confusion)))
    sections.append(_section("Confusion Matrix", _matrix(evaluation.classes, confusion)))
    return "\n".join(sections)


def _summary(evaluation: Evaluation, confusion: np.ndarray | None) -> Iterator[str]:
    def line(label: str, value: float, after: str = "") -> str:
        return f"{label:35}{aligned(value, 12, 4)}{after}"

    total = evaluation.total
    if total > 0:
        if confusion is None:
            yield line("Correlation coefficient", evaluation.correlation())
        else:
            wrong = confusion[~np.eye(len(confusion), dtype=bool)].sum()
            for word, count in (("Correctly", np.trace(confusion)), ("Incorrectly", wrong)):
                share = f"     {aligned(100 * count / total, 12, 4)} %"
                yield line(f"{word} Classified Instances", count, share)
            yield line("Kappa statistic", kappa(confusion))
        errors = evaluation.errors(evaluation.answers)
        yield line("Mean absolute error", errors.absolute)
        yield line("Root mean squared error", errors.root_squared)
        if evaluation.priors is not None:
            relative = 100 * np.array(errors) / evaluation.errors(evaluation.priors)
            yield line("Relative absolute error", relative[0], " %")
            yield line("Root relative squared error", relative[1], " %")
    yield line("Total Number of Instances", total)
    if evaluation.unknown > 0:
        yield line("Ignored Class Unknown Instances".ljust(43), evaluation.unknown)


def _rates(evaluation: Evaluation, confusion: np.ndarray) -> Iterator[str]:
    def line(before: str, cells: Sequence[str], after: str) -> str:
        return before.ljust(17) + "".join(map(str.ljust, cells, _RATE_COLUMNS.values())) + after

    rates = evaluation.class_rates(confusion)
    yield line("", list(_RATE_COLUMNS), "Class")
    for label, figures in zip(evaluation.classes, np.transpose(rates).tolist(), strict=True):
        yield line("", list(map(rate, figures)), label)
    averages = [float(weighted_average(column, confusion)) for column in rates]
    yield line("Weighted Avg.", list(map(rate, averages)), "")


def _matrix(classes: Sequence[str], confusion: np.ndarray) -> Iterator[str]:
    decimals = 2 if (confusion - np.rint(confusion) >= 0.01).any() else 0
    after_point = 3 if decimals else 0
    digits = int(math.log10(confusion.max()) + after_point) if confusion.any() else 0
    width = 1 + max(digits, int(math.log(len(classes), 26)))
    letters = [_letters(k) for k in range(len(classes))]
    heads = [f" {name.rjust(width - after_point)}{' ' * after_point}" for name in letters]
    yield "".join(heads) + "   <-- classified as"
    for name, label, counts in zip(letters, classes, confusion.tolist(), strict=True):
        cells = "".join(f" {aligned(count, width, decimals)}" for count in counts)
        yield f"{cells} | {name:>{width}} = {label}"


def _letters(number: int) -> str:
    """a to z, then aa, ab..."""
    before, last = divmod(number, 26)
    return (_letters(before - 1) if before else "") + ascii_lowercase[last]


def _section(title: str, lines: Iterator[str]) -> str:
    return f"\n=== {title} ===\n\n{_joined(list(lines))}"


def _joined(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"
