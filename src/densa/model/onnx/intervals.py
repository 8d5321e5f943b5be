"""The bounds about the output `prediction`, as `Model.bounds` gives them."""

import numpy as np

from densa.encoding.encoder import LARGEST_INPUT, Encoder
from densa.model.intervals import BOUNDS, JITTER_VARIANCE, LARGEST_LOG_SCALE
from densa.model.model import Model
from densa.model.onnx.encoding import level_codes
from densa.model.onnx.graph import Graph
from densa.model.onnx.layers import Inputs, logits_of
from densa.model.widening import PRIME, Widening


def add_bounds(
    graph: Graph, model: Model, cells: dict[str, str], inputs: Inputs, level: float
) -> None:
    intervals, op = model.checked_intervals(), graph.op
    intervals.warn_if_unsupported(level)
    scales, (low, high) = _scales(graph, model, inputs), intervals.margins(level)
    margins = [op("Mul", scales, low), op("Mul", scales, high)]
    if widening := intervals.widening:
        # In the widening's unit, as the squares of extreme amounts would overflow.
        variances, shares = _variances(graph, widening, model.encoder, cells, inputs)
        halves = op("Mul", scales, (high - low) / 2 / widening.unit)
        more = op("Mul", variances, (widening.reach(level) / widening.unit) ** 2)
        more = op("Sum", more, op("Mul", _squared(graph, halves), shares))
        sizes = [op("Sum", _squared(graph, op("Div", x, widening.unit)), more) for x in margins]
        units = -widening.unit, widening.unit
        margins = [op("Mul", op("Sqrt", x), unit) for x, unit in zip(sizes, units, strict=True)]
    ends = (intervals.floor, "Max", "Min"), (intervals.ceiling, "Min", "Max")
    for name, margin, (end, inwards, outwards) in zip(BOUNDS, margins, ends, strict=True):
        bound = op("Sum", "prediction", margin)
        if intervals.whole:
            bound = op(outwards, op("Round", bound), "prediction")
        if end is not None:
            bound = op(inwards, bound, op(outwards, "prediction", end))
        graph.output(name, bound, np.float64)
    graph.facts["confidence_level"] = level


def _scales(graph: Graph, model: Model, inputs: Inputs) -> str:
    intervals, op = model.checked_intervals(), graph.op
    scaled = op("Div", graph.shift("prediction", -intervals.centre), intervals.spread)
    first = graph.cast(op("Clip", scaled, -LARGEST_INPUT, LARGEST_INPUT), np.float32)
    numbers, start = [op("Unsqueeze", first, [1])], int(bool(model.head.offset))
    if model.encoder.numbers > start:
        numbers.append(op("Slice", inputs.numbers, [start], [model.encoder.numbers], [1]))
    inputs = inputs._replace(numbers=op("Concat", *numbers, axis=1))
    logs = [logits_of(graph, network, inputs, np.float32) for network in intervals.networks]
    mean = op("Div", graph.flatten(op("Sum", *logs)), float(len(logs)))
    scales = op("Exp", op("Clip", mean, -LARGEST_LOG_SCALE, LARGEST_LOG_SCALE))
    if intervals.whole:
        return op("Mul", scales, op("Sqrt", graph.shift("prediction", JITTER_VARIANCE)))
    return scales


def _variances(
    graph: Graph, widening: Widening, encoder: Encoder, cells: dict[str, str], inputs: Inputs
) -> tuple[str, str]:
    """As in `Widening.applied_to`: each row's variances and shares."""
    op = graph.op
    terms, shares = [op("Identity", 0.0)], op("Identity", widening.everywhere)
    for name, error in widening.unknown.items():
        is_unknown = graph.flatten(_is_unknown(graph, widening, encoder, name, cells[name]))
        terms.append(op("Where", is_unknown, error**2, 0.0))
    if inputs.numbers is not None:
        each = [
            op("Max", op("Sub", starts, inputs.numbers), op("Sub", inputs.numbers, ends))
            for starts, ends in zip(*widening.spans, strict=True)
        ]
        distances = graph.cast(op("Relu", op("Min", *each)), np.float64)
        errors = _squared(graph, op("Mul", distances, widening.slopes))
        terms.append(op("ReduceSum", errors, [1], keepdims=0))
        if drift := widening.drift:
            ahead = op("Div", op("Gather", distances, drift.input, axis=1), drift.horizon)
            growth = op("Mul", op("Sum", op("Sqrt", ahead), ahead), op("Max", ahead, 2.0))
            shares = op("Sum", shares, op("Mul", growth, drift.share / 4))
    return op("Sum", *terms), shares


def _is_unknown(graph: Graph, widening: Widening, encoder: Encoder, name: str, cells: str) -> str:
    op = graph.op
    if (ids := widening.ids) and name == ids.column:
        whole = graph.cast(cells, np.int64)
        is_whole = op("Equal", graph.cast(whole, np.float64), cells)
        mixed = op("Mod", op("Add", op("Mod", whole, PRIME), ids.salt), PRIME)
        places = op("Mod", op("Mod", _squared(graph, mixed), PRIME), len(ids.slots))
        is_known = op("Gather", ids.slots > 0, places)
        return op("Not", op("And", is_whole, is_known))
    if name in encoder.level_groups:
        group = encoder.level_groups[name][1].every_level
        return op("Less", level_codes(graph, cells, group, encoder.by_name[name]), 0)
    return op("IsNaN", cells)


def _squared(graph: Graph, values: str) -> str:
    return graph.op("Mul", values, values)
