"""The check of a model in use: has it decayed, where is it worst, and is another one better?

Fresh rows from the training source must seldom raise an alarm. So each test allows for the error
of what was measured in training, and shares its rate of false alarms among its classes or groups.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.analysis.calibration import Calibration, calibration_of
from densa.analysis.evaluation import Evaluation, evaluation_of
from densa.analysis.guesses import Labelled
from densa.analysis.outcomes import Predictions
from densa.analysis.result import as_json
from densa.analysis.subgroups import Subgroup, subgroups_of
from densa.encoding.columns import Column, find_column, match_columns, unique_names
from densa.encoding.drift import FALSE_ALARM, Drift
from densa.encoding.reader import ReadOptions
from densa.encoding.table import open_raw, stream_table
from densa.errors import DensaError
from densa.findings import Finding, Remedy, carries_findings, muted, note, tell, warn
from densa.model.classification import number_labels
from densa.model.metrics import Metric, metric_in_use
from densa.model.model import Model, Predictor
from densa.model.uncertainty import USUAL_ERROR_RATE, Interval, Measured, difference, quantile
from densa.training.dataset import as_times, as_weights
from densa.training.repeats import row_keys
from densa.wording import amount, quoted, setting

# Both are two-sided, though only a loss that has risen is an alarm.
_LOSS_ERROR_RATE, _BIAS_ERROR_RATE = 0.004, 0.004
_USUALLY_CLIPPED = 0.05


class Batch(NamedTuple):
    """Labelled rows, with any cells to group them `by`, and as a rival model takes them."""

    rows: Labelled
    by: pl.Series | None = None
    for_rival: Labelled | None = None


@dataclass(frozen=True)
class Against:
    """This model's `value` less the `other` model's. `better` is None if chance could explain it.

    `changed` is the share of rows given another class; for amounts, `mean_change` is their gap.
    """

    measure: str
    value: float
    other: float
    difference: float
    interval: Interval
    better: bool | None
    changed: float | None
    mean_change: float | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Monitoring(Evaluation):
    """`then` has the test scores at training in their JSON form, if the model kept any."""

    calibration: Calibration
    then: dict[str, Any] | None = None
    drift: tuple[Drift, ...] = ()
    by: tuple[Subgroup, ...] = field(default=(), compare=False)
    by_column: str | None = None
    against: Against | None = None
    source: str = ""

    def figures(self) -> dict[str, Any]:
        figures = super().figures() | {
            "then": self.then,
            "calibration": self.calibration.to_dict(),
            "drift": [asdict(own) for own in self.drift],
        }
        if self.by_column is not None:
            figures["by"] = [own.to_dict() for own in self.by]
        return figures | ({"against": as_json(asdict(self.against))} if self.against else {})


@carries_findings
def monitor(
    model: Model,
    settings: Mapping[str, Any],
    batches: Iterable[Batch],
    rival: Model | None = None,
    source: str = "",
) -> Monitoring:
    """`settings` are an estimator's."""
    metric, cells = metric_in_use(model.head, settings), []
    predictor, of_rival = Predictor(model), Predictor(rival or model)
    if rival:
        _check_rival(model, rival)
    ours, theirs = (Predictions([own.model], own) for own in (predictor, of_rival))
    with muted() as of_reading:
        for rows, by, for_rival in batches:
            ours.add(rows)
            cells += [] if by is None else [by.to_frame()]  # Only frames join unlike types.
            if rival:
                with muted():
                    theirs.add(for_rival or rows)
    # What reading the training table warned of is no news. If it has grown, that is drift.
    usual = set().union(*map(_subjects, model.findings))
    _tell_again(of_reading, lambda finding: _subjects(finding) <= usual)
    for own, which in (predictor, "the model"), (of_rival, "the other model"):
        if rival and own.saw_training_rows():
            message = f"these seem to be the rows that {which} learned from, which flatters it."
            warn("repeated_rows", f"{message} Compare them on rows that neither has seen.")
    evaluation = evaluation_of(ours, metric)
    _warn_beyond_chance(predictor, ours.rows)
    # An older model does not know the bias that class weights or a median gave it.
    is_on_purpose = settings.get("class_weight") is not None or model.head.metric == "mae"
    tests_bias = model.held_out is not None or not is_on_purpose
    calibration = calibration_of(ours, _BIAS_ERROR_RATE, tests_bias)
    _warn_of_decay(ours, calibration, evaluation.is_weighted)
    column = pl.concat(cells, how="vertical_relaxed").to_series() if cells else pl.Series()
    groups = subgroups_of(ours, column, metric, calibration.label, tests_bias) if cells else ()
    return Monitoring(
        **vars(evaluation),
        calibration=calibration,
        then=model.scores,
        drift=predictor.drift,
        by=groups,
        by_column=column.name if cells else None,
        against=_against(ours, theirs, evaluation.headline.measure, metric) if rival else None,
        source=source,
    )


@carries_findings
def monitor_file(
    model: Model,
    settings: Mapping[str, Any],
    source: str,
    options: ReadOptions,
    by: str | None = None,
    weight: str | None = None,
    rival: Model | None = None,
) -> Monitoring:
    """`by` and `weight` name columns of the file, which the model need not know."""
    if rival:  # Before the table is blamed for lacking its columns.
        _check_rival(model, rival)
    columns = {own.name: own for own in model.labelled_columns}
    for own in rival.encoder.columns if rival else ():
        known = columns.get(own.name)
        if own.is_feature and not (known and (known.is_feature or known.is_target)):
            columns[own.name] = own
    raw = open_raw(source, options, list(columns.values()))
    names = unique_names(raw.header)
    places = match_columns(names, [*columns.values()], raw.name)
    found = {names[at]: own for own, at in places.items()}

    def add(typed: str, kind: Any) -> str:
        name = find_column(typed, [found.get(own, own) for own in names], raw.name)
        if name not in columns or columns[name].holds in ("names", "nothing"):
            columns[name] = Column(name, kind, left_out="it is not an input")
        return name

    weight, by = weight and add(weight, "number"), by and add(by, "identifier")
    group = time = trained_weight = None
    if training := model.training:
        group, time = training.roles.get("group", training.found_id), training.found_time
        trained_weight = training.roles.get("weight")
    if weight == model.head.name:
        raise DensaError(f'"{weight}" is the target, so {setting("weight")} cannot name it too.')
    if trained_weight in found.values() and not weight:
        message = f'training weighed the rows by "{trained_weight}", but here each counts once.'
        note("unweighted", message, remedy=Remedy("weight", trained_weight, "weigh them"))

    def batches() -> Iterable[Batch]:
        table = stream_table(raw, options, list(columns.values()), labelled=True)
        for frame in table.blocks():
            weights = as_weights(frame[weight]) if weight else None
            times = as_times(frame[time]) if time and time in frame else None
            groups = row_keys(frame, [group]) if group and group in frame else None
            rows = Labelled(frame, frame[model.head.name].to_numpy(), weights, groups, times)
            yield Batch(rows, frame[by] if by else None)

    return monitor(model, settings, batches(), rival, raw.name)


def _subjects(finding: Finding) -> set[tuple[str, str]]:
    return {(finding.code, column) for column in finding.columns or [""]}


def _tell_again(findings: list[Finding], is_a_note: Callable[[Finding], object]) -> None:
    for finding in findings:
        tell(replace(finding, level="note") if is_a_note(finding) else finding)


def _warn_beyond_chance(predictor: Predictor, rows: int) -> None:
    """Some fresh rows always hold what training lacked. If no more do, their finding is a note."""
    with muted() as findings:
        predictor.warn()
    model = predictor.model
    trained, group_size = model.training_rows or rows, model.group_size
    # The square root of a count has a deviation of a half.
    margin = quantile(FALSE_ALARM) / 2 * math.sqrt(group_size * (1 / rows + 1 / trained))
    is_chance: dict[str, bool] = {}
    for (code, column), count in predictor.unusual_rows().items():
        usual = _USUALLY_CLIPPED if code == "clipped" else group_size / trained
        if code == "unseen_category":  # Good and Turing's share of levels seen once, at most.
            usual *= len(model.encoder.level_groups[column][1].every_level.levels)
        is_few = math.sqrt(count / rows) < math.sqrt(usual) + margin
        is_chance[code] = is_chance.get(code, True) and is_few
    _tell_again(findings, lambda finding: is_chance.get(finding.code))


def _check_rival(model: Model, rival: Model) -> None:
    ours, theirs = model.head, rival.head
    shared = number_labels(theirs.labels, ours.labels)[0] < len(ours.labels)
    names = [[c.name for c in own.encoder.columns if c.is_target] for own in (model, rival)]
    if ours.task != theirs.task or (ours.labels and not shared.any()):
        what = [quoted(own.labels) or "an amount" for own in (ours, theirs)]
    elif all(names) and names[0] != names[1]:
        what = [f'"{own.name}"' for own in (ours, theirs)]
    else:
        return
    raise DensaError(
        f"the model predicts {what[0]}, but that of {setting('against')} predicts {what[1]}. "
        "Give two models of the same target."
    )


def _against(ours: Predictions, theirs: Predictions, measure: str, metric: Metric) -> Against:
    """By the loss, which shows a gap soonest, unless mistakes were given costs or weights."""
    if measure in ("accuracy", "recall"):
        metric = Metric(ours.models[0].head.usual_loss)
    new, old = ours.outcomes(), theirs.outcomes()
    one, other = metric.estimate(new), metric.estimate(old)
    ours_said, theirs_said, weights = (
        np.concatenate([getattr(own, part) for own in rows()])
        for rows, part in [(new, "predicted"), (old, "predicted"), (new, "weights")]
    )
    moved = np.abs(ours_said - theirs_said)
    if ours.classes:
        moved = ours_said != number_labels(theirs.classes, ours.classes)[0][theirs_said]
    gap, change = difference(one, other), float(np.average(moved, weights=weights))
    changes = (change, None) if ours.classes else (None, change)
    return Against(metric.name, one.value, other.value, *gap, *changes)


def _warn_of_decay(predictions: Predictions, calibration: Calibration, is_weighted: bool) -> None:
    model, signs = predictions.models[0], []
    loss = Metric(model.head.usual_loss)
    if calibration.is_off:
        predicted, actual = map(calibration.written, (calibration.predicted, calibration.actual))
        signs = [f"the predicted {calibration.what} is {predicted}, but the actual one {actual}"]
    now = loss.estimate(predictions.outcomes()).measured(_LOSS_ERROR_RATE)
    promised = list(_losses_then(model, loss.name, is_weighted))
    # The worst is the one to beat: one test may have been lucky, or new rows known to be harder.
    if promised and (now.is_clearly_larger(max(promised)) or (signs and now > max(promised))):
        was = f"was {amount(promised[0].value)} at training"
        signs.append(f"its {loss.title} is {amount(now.value)}, and {was}")
    if signs:
        warn("decay", f"the model has decayed: {'; '.join(signs)}. Retrain it on recent rows.")


def _losses_then(model: Model, name: str, is_weighted: bool) -> Iterator[Measured]:
    """Of the test, of any later or unseen rows, and of the rows held out from each member."""
    scores, held_out, z = model.scores or {}, model.held_out, quantile(_LOSS_ERROR_RATE)
    repeats = scores.get("repeats") or {}
    for own in [scores, *(scores.get("new_rows") or ()), repeats.get("without") or {}]:
        value, (low, high) = own.get(name), own.get(f"{name}_interval") or (None, None)
        if value and low and high and own["weighted"] == is_weighted:
            error = value * math.log(high / low) / 2 / quantile(USUAL_ERROR_RATE)
            yield Measured(value, z * error, own["rows"])
    if held_out and held_out.loss and (held_out.biases != held_out.weighted_biases) == is_weighted:
        error = held_out.loss_error * math.sqrt(model.group_size)
        yield Measured(held_out.loss, z * error, held_out.rows)
