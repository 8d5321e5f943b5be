"""The document of `explain`: permutation importance, response curves and idle hidden units."""

from collections.abc import Iterator

import numpy as np

from densa import report
from densa.analysis.explanation import Explanation, Response
from densa.report.document import Bold, Document, Part, Plots, Section, TextTable
from densa.wording import amount, counted, file_name, listed, shown

MOST_COLUMNS, MOST_POINTS = 20, 5


def build_document(explanation: Explanation) -> Document:
    details = [
        f"Its {explanation.loss} on {explanation.rows:,} rows is {amount(explanation.baseline)}."
    ]
    if units := sum(layer.units for layer in explanation.layers):
        idle = sum(layer.dead + layer.saturated for layer in explanation.layers)
        details.append(f"Dead or saturated: {idle:,} of {counted(units, 'hidden unit')}.")
    parts = [*_importances(explanation), *_responses(explanation), *_hidden_units(explanation)]
    source = f" on {file_name(explanation.source)}" if explanation.source else ""
    title = f'Explaining a model of "{explanation.target}"{source}'
    return Document(parts, title, _conclusion(explanation), details)


def _conclusion(explanation: Explanation) -> str:
    leading = [i for i in explanation.importances[:3] if i.mean > i.sd]
    if not leading:
        return f"No column clearly matters: shuffling one hardly raises the {explanation.loss}."
    return (
        f"The model leans most on {listed([i.column for i in leading])}. Shuffling "
        f"{'the first' if leading[1:] else 'it'} raises the {explanation.loss} from "
        f"{amount(explanation.baseline)} to {amount(explanation.baseline + leading[0].mean)}."
    )


def _importances(explanation: Explanation) -> Iterator[Part]:
    yield Plots(lambda: report.model_plots.importance_sections(explanation))
    header = ["column", "rise", "sd"]
    rows = [(i.column, amount(i.mean), amount(i.sd)) for i in explanation.importances]
    note = f"The rise in {explanation.loss} when the column is shuffled, and its sd over shuffles."
    yield Section("Every column", note, table=TextTable(header, rows), page_only=True)
    loss = f"{explanation.loss} ({amount(explanation.baseline)} on {explanation.rows:,} rows)"
    more = len(rows) - MOST_COLUMNS
    footnotes = [f"--json has {counted(more, 'more column')}."] if more > 0 else []
    yield Section(
        table=TextTable(header, rows[:MOST_COLUMNS]),
        above=[Bold(f"Rise in {loss} when a column is shuffled")],
        below=[*footnotes, "Columns that say the same thing share their importance."],
    )


def _responses(explanation: Explanation) -> Iterator[Part]:
    yield Plots(lambda: report.model_plots.response_sections(explanation))
    rows = [_response_row(response, explanation) for response in explanation.responses]
    table = TextTable(["column", "answer", "value: mean"], rows, left=[0, 1, 2])
    yield Section(table=table, above=[Bold("The mean answer if every row had this value")])


def _response_row(response: Response, explanation: Explanation) -> tuple[str, str, str]:
    """A few points of the curve that moves most."""
    curve, count = int(np.ptp(response.curves, axis=0).argmax()), len(response.values)
    indices = np.linspace(0, count - 1, min(count, MOST_POINTS)).round().astype(int)
    is_probability = explanation.task == "classification"
    points = []
    for index in range(len(indices)) if response.kind == "category" else indices:
        value, mean = response.values[index], response.curves[index, curve]
        at = shown(value) if isinstance(value, str) else amount(value)
        points.append(f"{at}: {f'{mean:.0%}' if is_probability else amount(mean)}")
    return response.column, explanation.outputs[curve], ",  ".join(points)


def _hidden_units(explanation: Explanation) -> Iterator[Section]:
    if rows := [(h.layer, h.activation, h.units, h.dead, h.saturated) for h in explanation.layers]:
        table = TextTable(["layer", "activation", "units", "dead", "saturated"], rows, left=[0, 1])
        note = "A dead unit never fires, and a saturated one is stuck where its curve is flat."
        yield Section("Hidden units", note, table=table, above=[Bold("Hidden units")])
