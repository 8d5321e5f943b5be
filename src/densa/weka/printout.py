"""Weka's output, exact to the last space, since scripts parse it."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from string import ascii_lowercase

import numpy as np

from densa.errors import DensaError
from densa.weka.instances import Attribute, Header
from densa.weka.multilayer_perceptron import MultilayerPerceptron
from densa.weka.options import MAX_DECIMALS, PredictionListing
from densa.weka.statistics import FoldResult, Statistics

# Enough digits for the largest float, with all those decimals.
_HALF_UP = Context(prec=310 + MAX_DECIMALS, rounding=ROUND_HALF_UP)
_ESCAPES = str.maketrans(
    {"\n": r"\n", "\r": r"\r", "\t": r"\t"} | {mark: "\\" + mark for mark in "\\'\"%"}
)


def weights_by_node(perceptron: MultilayerPerceptron) -> str:
    """Nodes are numbered from the outputs, and then from the first hidden layer on."""
    *hidden, output = perceptron.network.layers
    numbers = itertools.count()
    nodes = [[f"Node {next(numbers)}" for _ in layer.bias] for layer in (output, *hidden)]
    inputs = [f"Attrib {name}" for name in perceptron.header.input_names(perceptron.one_hot)]
    sources, lines = [inputs, *nodes[1:]], []
    for k, layer in enumerate((output, *hidden)):
        kind = "Sigmoid" if layer.activation == "sigmoid" else "Linear"
        for node, weights in zip(nodes[k], np.vstack([layer.bias, layer.weights]).T, strict=True):
            lines += [f"{kind} {node}", "    Inputs    Weights"]
            named = zip(["Threshold", *sources[k - 1]], weights.tolist(), strict=True)
            lines += [f"    {name}    {java_double(weight)}" for name, weight in named]
    for number, label in enumerate(perceptron.header.classes or [""]):
        lines += [f"Class {label}", "    Input", f"    Node {number}"]
    return _join_lines(lines)


def statistics_section(title: str, statistics: Statistics, by_class: bool) -> str:
    sections = {title: _summary(statistics)}
    if statistics.classes and by_class:
        sections["Detailed Accuracy By Class"] = _class_table(statistics)
    if statistics.classes:
        sections["Confusion Matrix"] = _confusion_matrix(statistics.classes, statistics.confusion)
    return "\n".join(f"\n=== {name} ===\n\n{_join_lines(own)}" for name, own in sections.items())


def _summary(statistics: Statistics) -> Iterator[str]:
    def line(label: str, value: float, after: str = "") -> str:
        return f"{label:35}{aligned(value, 12, 4)}{after}"

    total = statistics.total
    if total > 0:
        if not statistics.classes:
            yield line("Correlation coefficient", statistics.correlation())
        else:
            confusion = statistics.confusion
            wrong = confusion[~np.eye(len(confusion), dtype=bool)].sum()
            for word, count in (("Correctly", np.trace(confusion)), ("Incorrectly", wrong)):
                share = f"     {aligned(100 * count / total, 12, 4)} %"
                yield line(f"{word} Classified Instances", count, share)
            yield line("Kappa statistic", statistics.kappa())
        errors = statistics.errors(statistics.predicted)
        yield line("Mean absolute error", errors[0])
        yield line("Root mean squared error", errors[1])
        if statistics.priors is not None:
            relative = 100 * errors / statistics.errors(statistics.priors)
            yield line("Relative absolute error", relative[0], " %")
            yield line("Root relative squared error", relative[1], " %")
    yield line("Total Number of Instances", total)
    if statistics.unknown > 0:
        yield line("Ignored Class Unknown Instances".ljust(43), statistics.unknown)


def _class_table(statistics: Statistics) -> Iterator[str]:
    rates, counts = statistics.class_rates(), statistics.confusion.sum(axis=1)
    widths = [max(9, len(heading) + 2) for heading in rates]

    def line(before: str, cells: Iterable[str], after: str) -> str:
        return before.ljust(17) + "".join(map(str.ljust, cells, widths)) + after

    yield line("", rates, "Class")
    table = np.column_stack(list(rates.values()))
    for label, figures in zip(statistics.classes, table.tolist(), strict=True):
        yield line("", map(rate_text, figures), label)
    averages = sum((table * counts[:, None])[counts > 0], np.zeros(len(rates))) / counts.sum()
    yield line("Weighted Avg.", map(rate_text, averages.tolist()), "")


def _confusion_matrix(classes: Sequence[str], confusion: np.ndarray) -> Iterator[str]:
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


def _join_lines(lines: Iterable[str]) -> str:
    return "\n".join(lines) + "\n"


def listed_attributes(listing: PredictionListing, header: Header) -> list[int]:
    """The indices that a range such as "1,3-last" names, in order and without the target."""
    if listing.attributes in (None, "0"):
        return []
    count, indices = len(header.attributes), set[int]()
    for part in str(listing.attributes).split(","):
        ends = [end.strip().lower() for end in part.split("-", 1)]
        ends = [{"first": "1", "last": str(count)}.get(end, end) for end in ends]
        if not all(end.isdecimal() and int(end) > 0 for end in ends):
            raise DensaError(
                f'-p takes 0, or a range such as 1,3-5 or first-last, not "{listing.attributes}".'
            )
        numbers = list(map(int, ends))
        if max(numbers) > count:
            raise DensaError(f"-p names attribute {max(numbers)}, but there are only {count}.")
        indices.update(range(min(numbers) - 1, max(numbers)))
    return sorted(indices - {header.target_at})


def prediction_lines(parts: Sequence[FoldResult], listing: PredictionListing) -> str:
    """Each fold numbers its rows from 1."""
    header = parts[0].data.header
    indices = listed_attributes(listing, header)

    def line(number: object, cells: list[str], extras: list[str]) -> str:
        if listing.separator:
            return listing.separator.join([str(number), *cells, *extras])
        return " ".join([f"{number:>9}", *cells, f"({','.join(extras)})" if extras else ""])

    titles = ["distribution" if listing.distribution else "prediction"] if header.classes else []
    if listing.separator:
        titles += [""] * (len(header.classes) - 1) * listing.distribution
        titles = ["actual", "predicted", "error", *titles]
    else:
        titles = ["    actual", " predicted", "error" if titles else "     error", *titles]
    heading = line("inst#", titles, [header.attributes[at].name for at in indices])
    lines = [heading if listing.separator else heading.rstrip()]
    for data, predictions, _ in parts:
        for number, (values, predicted) in enumerate(zip(data.values, predictions, strict=True), 1):
            actual = float(values[header.target_at])
            if header.classes:
                cells = _class_cells(actual, predicted, header.classes, listing)
            else:
                cells = _number_cells(actual, float(predicted[0]), listing)
            extras = [_cell_text(float(values[at]), header.attributes[at]) for at in indices]
            lines.append(line(number, cells, extras))
    return _join_lines(lines)


def _class_cells(
    actual: float, probabilities: np.ndarray, classes: Sequence[str], listing: PredictionListing
) -> list[str]:
    """Only the actual label is quoted, and an unknown one is numbered 1."""
    best, is_known = int(probabilities.argmax()), not math.isnan(actual)
    labels = [
        f"{int(actual) + 1}:{quoted(classes[int(actual)])}" if is_known else "1:?",
        f"{best + 1}:{classes[best]}",
    ]
    error = "+" if is_known and best != actual else ""
    decimals = listing.decimals
    shown = [rounded(probabilities[best], decimals)]
    if listing.distribution:
        shown = ["*" * (k == best) + rounded(x, decimals) for k, x in enumerate(probabilities)]
    if listing.separator:
        return [*labels, error, *shown]
    return [*(x.rjust(7 + decimals) for x in labels), error.center(5), ",".join(shown)]


def _number_cells(actual: float, predicted: float, listing: PredictionListing) -> list[str]:
    width = 0 if listing.separator else 7 + listing.decimals
    return [
        "?".rjust(width) if math.isnan(value) else aligned(value, width, listing.decimals)
        for value in (actual, predicted, predicted - actual)
    ]


def _cell_text(value: float, attribute: Attribute) -> str:
    if math.isnan(value):
        return "?"
    if attribute.labels is not None:
        return quoted(attribute.labels[int(value)])
    if attribute.is_date:
        return str(np.datetime_as_string(np.datetime64(int(value), "ms"), unit="auto"))
    return rounded(value, 6)


def java_double(value: float) -> str:
    """Java's Double.toString: the shortest digits that read back the same."""
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    digits, power = f"{Decimal(repr(value)).normalize():E}".split("E")
    return f"{digits}{'' if '.' in digits else '.0'}E{int(power)}"


def rounded(value: float, decimals: int) -> str:
    """At most so many decimals, with no zeros at the end."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    # Java adds no digits to the shortest spelling, but settles a tie by the exact value.
    shortest = Decimal(repr(float(value)))
    fits = int(shortest.as_tuple().exponent) >= -decimals
    text = _half_up(shortest if fits else Decimal(value), decimals)
    return text.rstrip("0").rstrip(".") if decimals else text


def aligned(value: float, width: int, decimals: int) -> str:
    """`rounded`, padded so that the decimal points of a column line up. What is too long is not."""
    text = rounded(value, decimals)
    whole = len(text.partition(".")[0])
    room = width - decimals - 1 if decimals else width
    return text if whole > room else (" " * (room - whole) + text).ljust(width)


def rate_text(value: float) -> str:
    """A figure in the table by class."""
    return "?" if math.isnan(value) else _half_up(Decimal(repr(value)), 3)


def quoted(label: str) -> str:
    """As in an ARFF file."""
    escaped = label.translate(_ESCAPES)
    is_plain = escaped == label and label not in ("", "?") and not re.search("[ ,{}]", label)
    return label if is_plain else f"'{escaped}'"


def _half_up(value: Decimal, decimals: int) -> str:
    return f"{value.quantize(Decimal(10) ** -decimals, context=_HALF_UP):f}"
