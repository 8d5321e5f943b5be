"""Importances, responses and idle units, for the terminal."""

from collections.abc import Iterator, Sequence

import numpy as np
from rich.console import RenderableType

from densa.report.text import Cells, amount, grid, line
from densa.study.explanation import Explanation, Importance, LayerHealth, Response
from densa.wording import counted, shown

MOST_COLUMNS, MOST_POINTS = 20, 5


def describe_explanation(explanation: Explanation) -> Iterator[RenderableType]:
    loss = f"{explanation.loss} ({amount(explanation.baseline)} on {explanation.rows:,} rows)"
    yield line(f"Rise in {loss} when a column is shuffled", "bold")
    top = explanation.importances[:MOST_COLUMNS]
    yield grid(*importance_table(top), left=[0])
    if more := len(explanation.importances) - len(top):
        yield line(f"--json has {counted(more, 'more column')}.")
    yield line("Columns that say the same thing share their importance.")
    yield ""
    yield line("The mean answer if every row had this value", "bold")
    responses = [_response(own, explanation) for own in explanation.responses]
    yield grid(["column", "answer", "value: mean"], responses, left=[0, 1, 2])
    if explanation.layers:
        yield ""
        yield line("Hidden units", "bold")
        yield grid(*health_table(explanation.layers), left=[1])


def importance_table(importances: Sequence[Importance]) -> Cells:
    rows = [(own.column, amount(own.mean), amount(own.sd)) for own in importances]
    return ["column", "rise", "sd"], rows


def health_table(layers: Sequence[LayerHealth]) -> Cells:
    rows = [(own.layer, own.activation, own.units, own.dead, own.saturated) for own in layers]
    return ["layer", "activation", "units", "dead", "saturated"], rows


def _response(response: Response, explanation: Explanation) -> tuple[str, str, str]:
    """A few points of the curve that moves most."""
    curve, count = int(np.ptp(response.curves, axis=0).argmax()), len(response.values)
    places = np.linspace(0, count - 1, min(count, MOST_POINTS)).round().astype(int)
    is_chance = explanation.task == "classification"
    points = []
    for place in range(len(places)) if response.kind == "category" else places:
        value, mean = response.values[place], response.curves[place, curve]
        at = shown(value) if isinstance(value, str) else amount(value)
        points.append(f"{at}: {f'{mean:.0%}' if is_chance else amount(mean)}")
    return response.column, explanation.outputs[curve], ",  ".join(points)
