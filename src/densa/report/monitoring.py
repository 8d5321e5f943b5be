"""The document of `evaluate`: today's scores beside those at training, and what has changed."""

import math
from collections.abc import Iterator
from typing import Any

from densa.analysis.calibration import Calibration
from densa.analysis.monitoring import Against, Monitoring
from densa.model.drift import drift_figure
from densa.model.metrics import Metric, measures_of
from densa.report import evaluation
from densa.report.conclusion import from_to
from densa.report.document import Bold, Document, Section, TextTable
from densa.wording import amount, counted, figure, file_name, shown


def build_document(result: Monitoring) -> Document:
    plain = evaluation.build_document(result)
    decay = [own.message for own in result.findings if own.code == "decay"][-1:]
    verdicts = [own[0].upper() + own[1:] for own in decay]
    verdicts += [_verdict(result.against, result)] if result.against else []
    checks = [*_then_and_now(result), _calibration(result), *_drift(result), *_by(result)]
    ending = Section(above=list(map(Bold, verdicts)))
    scores, *others = plain.parts
    title = plain.title + (f" on {file_name(result.source)}" if result.source else "")
    said = [*verdicts[-1:], plain.conclusion, *plain.details]
    return Document([scores, *checks, *others, ending], title, said[0], said[1:])


def _verdict(against: Against, result: Monitoring) -> str:
    name, rows = against.measure, counted(result.scores.rows, "row")
    lead = {
        True: "The model is clearly better than the other",
        False: "The model is clearly worse than the other",
        None: f"Neither model is clearly better, as far as {rows} can tell",
    }[against.better]
    ends = from_to(against.interval, "difference") or "unknown"
    change = f"A prediction would change by {amount(against.mean_change or 0)} on average."
    if against.changed is not None:
        change = f"The decision would change in {against.changed:.1%} of the rows."
    return (
        f"{lead}: its {Metric(name).title} is {figure(against.value, name)} against "
        f"{figure(against.other, name)} (95% interval of the difference {ends}). {change}"
    )


def _with_interval(value: float, ends: Any, measure: str, precise: bool = False) -> str:
    within = from_to(ends, measure)
    return figure(value, measure, precise) + (within and f" ({within})")


def _then_and_now(result: Monitoring) -> Iterator[Section]:
    if not (then := result.then):
        return
    tests = {"at training": then} | {
        f"at training, {own['kind']} rows": own for own in then.get("new_rows") or ()
    }
    now = result.figures()

    def cell(scores: dict[str, Any], name: str) -> str:
        if scores.get(name) is None:
            return "undefined"
        return _with_interval(scores[name], scores.get(f"{name}_interval"), name, precise=True)

    rows = [
        [Metric(name).title, *(cell(own, name) for own in [*tests.values(), now])]
        for name in measures_of(result.scored_rows.model.head)
    ]
    rows.append(["rows", *(f"{own['rows']:,}" for own in [*tests.values(), now])])
    note = "The scores of the test at training beside today's, with their 95% intervals."
    table = TextTable(["", *tests, "now"], rows)
    yield Section("Then and now", note, table=table, wide=True, above=[Bold("Then and now")])


def _bias(own: Calibration) -> str:
    ends = " to ".join(own.written(end) for end in own.interval if math.isfinite(end))
    return own.written(own.bias) + (ends and f" ({ends})")


def _calibration(result: Monitoring) -> Section:
    own = result.calibration
    line = (
        f"The predicted {own.what} is {own.written(own.predicted)}, and the actual one "
        f"{own.written(own.actual)}: a bias of {_bias(own)}."
    )
    rows = [(f"{x.rows:,}", own.written(x.predicted), own.written(x.actual)) for x in own.bins]
    table = TextTable(["rows, from the lowest prediction", "predicted", "actual"], rows, left=())
    return Section("Predicted and actual", line, table=table, above=[line])


def _drift(result: Monitoring) -> Iterator[Section]:
    rows = [
        (
            own.column if own.kind == "column" else "(the predictions)",
            own.what,
            drift_figure(own, own.was),
            drift_figure(own, own.now),
            "" if own.importance is None else result.calibration.written(own.importance),
        )
        for own in result.drift
    ]
    if rows:
        note = "What has moved since training. Importance is how far a column moves a prediction."
        table = TextTable(["column", "what", "was", "now", "importance"], rows, left=[0, 1])
        yield Section("Drift", note, table=table, wide=True, above=[Bold("Drift")])


def _by(result: Monitoring) -> Iterator[Section]:
    if not result.by:
        return
    names = list(dict.fromkeys([result.headline.measure, result.scored_rows.model.head.usual_loss]))
    rows = [
        [
            own.name,
            f"{own.rows:,}",
            *(_with_interval(own.scores[name], own.intervals[name], name) for name in names),
            _bias(own.calibration),
            ", ".join(["worse"] * own.is_worse + ["biased"] * own.calibration.is_off),
        ]
        for own in result.by
    ]
    title = f'By "{shown(result.by_column or "")}"'
    header = ["value", "rows", *(Metric(name).title for name in names), "bias", "beyond chance"]
    note = "With 95% intervals. The bias is the prediction less the truth."
    if (size := len(result.scored_rows.actual)) < result.scores.rows:
        note += f" The scores are from a sample of {size:,} rows."
    table = TextTable(header, rows, left=[0, len(header) - 1])
    yield Section(title, note, table=table, wide=True, above=[Bold(title)], below=[note])
