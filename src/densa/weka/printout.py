"""Weka's output, exact to the last space, since scripts parse it."""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import accumulate
from string import ascii_lowercase

import numpy as np

from densa.errors import DensaError
from densa.weka.instances import Attribute, Header
from densa.weka.multilayer_perceptron import MultilayerPerceptron, input_names
from densa.weka.options import MAX_DECIMALS, PredictionListing
from densa.weka.statistics import FoldResult, Statistics, kappa, weighted_average

# Enough digits for the largest float, with all those decimals.
_HALF_UP = Context(prec=310 + MAX_DECIMALS, rounding=ROUND_HALF_UP)
_ESCAPES = str.maketrans(
    {"\n": r"\n", "\r": r"\r", "\t": r"\t"} | {mark: "\\" + mark for mark in "\\'\"%"}
)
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


def options_line(arguments: Sequence[str]) -> str:
    shown = [f'"{word}"' if re.search(r"\s", word) else word for word in arguments if word]
    return f"\nOptions: {' '.join(shown)} \n" if arguments else ""


def time_line(doing: str, seconds: float) -> str:
    return f"\nTime taken to {doing}: {rounded(seconds, 2)} seconds\n"


def model_section(description: str) -> str:
    return f"\n=== Classifier model (full training set) ===\n\n{description}\n"


def weights_by_node(perceptron: MultilayerPerceptron) -> str:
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
            lines += [f"    {name}    {java_double(weight)}" for name, weight in named]
    for node, label in enumerate(perceptron.header.classes or [""]):
        lines += [f"Class {label}", "    Input", f"    Node {node}"]
    return _join_lines(lines)


def statistics_section(title: str, statistics: Statistics, by_class: bool) -> str:
    if not statistics.classes:
        return _section(title, _summary(statistics, None))
    confusion = statistics.confusion()
    sections = [_section(title, _summary(statistics, confusion))]
    if by_class:
        sections.append(_section("Detailed Accuracy By Class", _class_table(statistics, confusion)))
    sections.append(_section("Confusion Matrix", _confusion_matrix(statistics.classes, confusion)))
    return "\n".join(sections)


def _summary(statistics: Statistics, confusion: np.ndarray | None) -> Iterator[str]:
    def line(label: str, value: float, after: str = "") -> str:
        return f"{label:35}{aligned(value, 12, 4)}{after}"

    total = statistics.total
    if total > 0:
        if confusion is None:
            yield line("Correlation coefficient", statistics.correlation())
        else:
            wrong = confusion[~np.eye(len(confusion), dtype=bool)].sum()
            for word, count in (("Correctly", np.trace(confusion)), ("Incorrectly", wrong)):
                share = f"     {aligned(100 * count / total, 12, 4)} %"
                yield line(f"{word} Classified Instances", count, share)
            yield line("Kappa statistic", kappa(confusion))
        errors = statistics.errors(statistics.predicted)
        yield line("Mean absolute error", errors.absolute)
        yield line("Root mean squared error", errors.root_squared)
        if statistics.priors is not None:
            relative = 100 * np.array(errors) / statistics.errors(statistics.priors)
            yield line("Relative absolute error", relative[0], " %")
            yield line("Root relative squared error", relative[1], " %")
    yield line("Total Number of Instances", total)
    if statistics.unknown > 0:
        yield line("Ignored Class Unknown Instances".ljust(43), statistics.unknown)


def _class_table(statistics: Statistics, confusion: np.ndarray) -> Iterator[str]:
    def line(before: str, cells: Sequence[str], after: str) -> str:
        return before.ljust(17) + "".join(map(str.ljust, cells, _RATE_COLUMNS.values())) + after

    rates = statistics.class_rates(confusion)
    yield line("", list(_RATE_COLUMNS), "Class")
    for label, figures in zip(statistics.classes, np.transpose(rates).tolist(), strict=True):
        yield line("", list(map(rate_text, figures)), label)
    averages = [float(weighted_average(column, confusion)) for column in rates]
    yield line("Weighted Avg.", list(map(rate_text, averages)), "")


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


def _section(title: str, lines: Iterator[str]) -> str:
    return f"\n=== {title} ===\n\n{_join_lines(list(lines))}"


def _join_lines(lines: list[str]) -> str:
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
    lines = [_prediction_heading(header, [header.attributes[at].name for at in indices], listing)]
    for part in parts:
        lines += _prediction_rows(part, indices, listing)
    return _join_lines(lines)


def _prediction_heading(header: Header, names: list[str], listing: PredictionListing) -> str:
    titles = ["distribution" if listing.distribution else "prediction"] if header.classes else []
    if listing.separator:
        titles += [""] * (len(header.classes) - 1) * listing.distribution
        return listing.separator.join(["inst#", "actual", "predicted", "error", *titles, *names])
    error = f"error {titles[0]}" if titles else "     error"
    return f"    inst#     actual  predicted {error} {_bracketed(names)}".rstrip()


def _prediction_rows(
    part: FoldResult, indices: list[int], listing: PredictionListing
) -> Iterator[str]:
    header = part.data.header
    rows = zip(part.data.values, part.predicted, strict=True)
    for number, (values, predicted) in enumerate(rows, 1):
        actual = float(values[header.target_at])
        if header.classes:
            cells = _class_cells(actual, predicted, header.classes, listing)
        else:
            cells = _number_cells(actual, float(predicted[0]), listing)
        extras = [_cell_text(float(values[at]), header.attributes[at]) for at in indices]
        if listing.separator:
            yield listing.separator.join([str(number), *cells, *extras])
        else:
            yield " ".join([f"{number:9}", *cells, _bracketed(extras)])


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


def _bracketed(cells: list[str]) -> str:
    return f"({','.join(cells)})" if cells else ""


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
    """`short`, padded so that the decimal points of a column line up. What is too long is not."""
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
