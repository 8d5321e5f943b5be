"""The document of `inspect MODEL`: on a page, the model card."""

from collections.abc import Iterator
from typing import Any

from densa import report
from densa.analysis.model_card import Input, ModelCard
from densa.model.classification import Classification
from densa.model.metrics import METRICS, Metric
from densa.report.conclusion import from_to
from densa.report.document import Bold, Document, Part, Plots, Section, TextTable
from densa.report.inspection import left_out_columns
from densa.wording import amount, counted, figure, file_name, listed, quoted, shown

_NOT_RECORDED = "The file does not record its rows, its scores or the release that wrote it."


def build_document(card: ModelCard) -> Document:
    purpose, details = _purpose(card), list(_details(card))
    left_out = list(left_out_columns(card.model.encoder.columns, most=100))
    rows = [(own.name, own.kind, f"{own.missing:,}", _range(own)) for own in card.inputs]
    inputs = TextTable(["input", "kind", "blank", "in training"], rows, left=[0, 1, 3])
    parts: list[Part] = [
        Section(above=[Bold(f"{card.name}: {purpose}"), *details]),
        *_scores(card),
        Section("Inputs", table=inputs, wide=True, lines=left_out, below=left_out),
    ]
    if card.constraints:
        parts += [Section(above=list(_constraints(card))), Plots(lambda: _curves(card))]
    if card.findings:
        lines = [f"{own.level}: {own}" for own in card.findings]
        parts.append(Section(above=[Bold("Findings"), *lines]))
    return Document(parts, f"Model card: {file_name(card.name)}", f"It {purpose}", details)


def _purpose(card: ModelCard) -> str:
    head = card.model.head
    what = f"one of {quoted(head.labels)}" if head.labels else "a number"
    return f'predicts "{shown(head.name)}", {what}, from {counted(len(card.inputs), "column")}.'


def _details(card: ModelCard) -> Iterator[str]:
    model, training = card.model, card.model.training
    if training:
        yield f"densa {training.version} trained it on {counted(training.rows, 'row')}."
        if training.structure:
            yield f"The table had {training.structure}."
        yield from (f'Its {role} is "{shown(name)}".' for role, name in training.roles.items())
    else:
        yield _NOT_RECORDED
    size = f"{counted(len(model.members), 'network')}, {counted(model.parameters, 'parameter')}"
    yield f"Recipe: {model.recipe.name}, with {model.recipe.loss} loss: {size}."
    if weights := card.settings.get("class_weight"):
        yield f"Class weights: {weights}."
    if rule := card.threshold:
        goal = f", to catch {rule['min_recall']:.1%} of them" if rule["min_recall"] else ""
        goal += f", as a miss costs {rule['miss_cost']:g} false alarms" if rule["miss_cost"] else ""
        yield f'It predicts "{rule["positive"]}" from a probability of {rule["cut"]:.3g}{goal}.'
    elif model.head.labels:
        yield "It predicts the likeliest class, with no threshold."
    if not card.constraints:
        yield "No input is constrained."


def _range(own: Input) -> str:
    if own.level_count is not None:
        named = f": {listed(own.levels, 5)}" if own.levels else ", hashed"
        return counted(own.level_count, "level") + named
    ends = (end for end in (own.low, own.high) if end is not None)
    return " to ".join(end if isinstance(end, str) else amount(end) for end in ends)


def _scores(card: ModelCard) -> Iterator[Section]:
    if (scores := card.model.scores) and (training := card.model.training):
        rows = counted(scores["rows"], f"{training.scored_on} row")
        yield _score_table(f"Scores on {rows}", scores)
        for own in scores.get("new_rows", ()):
            yield _score_table(f"Scores on rows {own['kind']} in {listed(own['columns'])}", own)


def _score_table(title: str, scores: dict[str, Any]) -> Section:
    def cell(value: float | None, metric: Metric) -> str:
        return "" if value is None else figure(value, metric.name)

    # An estimator's scores have no baseline, and no headline.
    baseline, headline = scores.get("baseline", {}), scores.get("headline")
    measures = {Metric(x): (scores[x], scores.get(f"{x}_interval")) for x in METRICS if x in scores}
    lines = []
    if headline:
        metric = Metric(headline["measure"], headline["positive"])
        measures = {metric: (headline["value"], headline["interval"])} | measures
        doubt = "" if headline["beats_guess"] else " The model is not clearly better."
        lines.append(f"The guess needs no model: {baseline['name']}.{doubt}")
    rows = [
        (own.title, cell(value, own), from_to(ends, own.name), cell(baseline.get(own.name), own))
        for own, (value, ends) in measures.items()
    ]
    if held := scores.get("interval"):
        lines.append(f"Its {held['confidence_level']:.0%} ranges held {held['coverage']:.1%}.")
    table = TextTable(["measure", "model", "95% interval", "guess"], rows)
    return Section(title, table=table, wide=True, lines=lines, above=[Bold(title)], below=lines)


def _answer(card: ModelCard) -> str:
    head = card.model.head
    if isinstance(head, Classification):
        return f'probability of "{head.labels[head.positive]}"'
    return f'predicted "{head.name}"'


def _constraints(card: ModelCard) -> Iterator[str]:
    for own in card.constraints:
        yield (
            f"The {_answer(card)} never {'falls' if own.direction == 'increasing' else 'rises'} as "
            f'"{shown(own.column)}" grows. From {amount(own.values[0])} to {amount(own.values[-1])}'
            f" its mean goes from {amount(own.predictions[0])} to {amount(own.predictions[-1])}."
        )


def _curves(card: ModelCard) -> Iterator[Section]:
    for own, sentence in zip(card.constraints, _constraints(card), strict=True):
        svg = report.model_plots.curve(own.values, own.predictions, own.column, _answer(card))
        yield Section(f"Constraint: {own.direction}", sentence, svg)
