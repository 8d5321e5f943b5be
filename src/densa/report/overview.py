"""The first part of `train`'s page, for a reader who knows the table but not machine learning."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl

from densa.analysis.evaluation import Evaluation
from densa.analysis.shapley import Explainer, Reasons
from densa.analysis.training import Training
from densa.encoding.cells import as_text, commonest, unnamed
from densa.encoding.frames import fork_guarded
from densa.model.classification import Classification
from densa.model.metrics import ClassificationScores
from densa.model.model import Model
from densa.report.conclusion import guessing
from densa.report.document import Section, TextTable
from densa.report.inspection import left_out_columns
from densa.report.plotting import Plot
from densa.report.table_plots import MOST_ROWS, row_groups, sample_rows
from densa.wording import amount, by_face, counted, listed, shown

TOP_SHARES = (0.1, 0.2, 0.5)
MOST_BARS, MOST_DESCRIBED = 10, 6
# Reasons take time by the cell, and by the class, so with more of those fewer rows are explained.
OUTPUTS_EXPLAINED = 50_000
ROWS_EXPLAINED, CELLS_EXPLAINED, MOST_COLUMNS = 100, 4_000, 1_000
MOST_VALUES, MOST_LEVELS, FEWEST_ROWS = 8, 200, 3


def overview_sections(training: Training) -> Iterator[Section]:
    evaluation = training.evaluation
    yield _class_results(evaluation) if evaluation.classes else _misses(evaluation)
    if evaluation.classes:
        yield from _top_rows(evaluation)
    yield from _drivers(evaluation, were_learned=training.scored_on != "test")
    left_out = left_out_columns(training.model.encoder.columns, training.model.head.offset, 30)
    yield Section("What was left out", lines=list(left_out) or ["No column was left out."])


def _positive(evaluation: Evaluation) -> int:
    return cast(Classification, evaluation.scored_rows.model.head).positive


def _sampling_note(evaluation: Evaluation) -> str:
    size = len(evaluation.scored_rows.actual)
    return f" From a sample of {size:,} of the rows." if size < evaluation.scores.rows else ""


def _misses(evaluation: Evaluation) -> Section:
    scored = evaluation.scored_rows
    guess = evaluation.guess if scored.guessed is None else scored.guessed
    misses = [np.abs(scored.actual - said) for said in (scored.outputs, guess)]
    mean = partial(np.average, weights=scored.weights)
    weighted: Any = {"weights": scored.weights, "method": "inverted_cdf"}
    quantile = partial(np.quantile, **({} if scored.weights is None else weighted))
    rows = [
        ("on average, off by", *(amount(mean(own)) for own in misses)),
        ("half are within", *(amount(quantile(own, 0.5)) for own in misses)),
        ("9 in 10 are within", *(amount(quantile(own, 0.9)) for own in misses)),
        ("RMSE: large misses weigh more", *(amount(mean(own**2) ** 0.5) for own in misses)),
    ]
    low, high = map(amount, np.quantile(scored.actual, [0.05, 0.95]))
    note = (
        f'How far the predictions are from the true "{shown(scored.model.head.name)}", '
        f"which is mostly between {low} and {high}.{_sampling_note(evaluation)}"
    )
    is_number = evaluation.guess_is_constant and not scored.model.head.exposure
    guessed = f"always guessing {amount(evaluation.guess)}" if is_number else guessing(evaluation)
    header = ["", "the model", guessed]
    return Section("How good it is", note, table=TextTable(header, rows))


def _class_results(evaluation: Evaluation) -> Section:
    assert isinstance(evaluation.scores, ClassificationScores)
    counts = evaluation.scores.confusion

    def share(part: int, whole: int) -> str:
        return f"{part:,} of {whole:,} ({part / whole:.0%})" if whole else "none"

    rows = [
        (label, share(counts[k, k], counts[k].sum()), share(counts[k, k], counts[:, k].sum()))
        for k, label in enumerate(evaluation.classes)
    ]
    name = shown(evaluation.scored_rows.model.head.name)
    table = TextTable([name, "of those that are, it finds", "when it says so, it is right"], rows)
    return Section("How good it is", "In rows, for each answer.", table=table)


@fork_guarded
def _reasons(model: Model, frame: pl.DataFrame, label: Any) -> Reasons:
    return Explainer(model, frame, label, is_rough=True).reasons(frame)


def _spread_rows(outputs: np.ndarray, most: int) -> np.ndarray:
    """Evenly spaced by their prediction, they tell nearly as much as twice as many at random."""
    order = np.argsort(outputs if outputs.ndim == 1 else outputs.argmax(1) + outputs.max(1) / 2)
    return np.array([own[len(own) // 2] for own in np.array_split(order, min(most, len(order)))])


def _drivers(evaluation: Evaluation, were_learned: bool) -> Iterator[Section]:
    """From the reasons of some rows: each column's mean size, and its mean by value."""
    scored = evaluation.scored_rows
    model, classes = scored.model, scored.model.head.labels
    some = sample_rows(scored.frame.height, MOST_ROWS)
    whole = model.encoder.features(scored.frame[some])
    if whole.width > MOST_COLUMNS:
        note = f"This is not worked out for more than {MOST_COLUMNS:,} columns."
        yield Section("What drives it", note)
        return
    most = min(
        ROWS_EXPLAINED, CELLS_EXPLAINED // whole.width, OUTPUTS_EXPLAINED // model.head.units
    )
    frame = whole[_spread_rows(scored.outputs[some], most)]
    label = classes[_positive(evaluation)] if len(classes) == 2 else None
    reasons = _reasons(model, frame, label)
    values, what = reasons.values, f'the predicted "{shown(model.head.name)}"'
    if classes:
        answer = "the answer given" if label is None else f'"{shown(str(label))}"'
        values, what = 100 * values, f"the chance of {answer}, in percentage points"
    sizes = np.abs(values).mean(axis=0)
    order = np.argsort(-sizes, kind="stable")[:MOST_BARS]
    note = f"How far each column moves {what}, on average over {counted(frame.height, 'row')}."
    if frame.width > MOST_BARS:
        note += f" These are the top {MOST_BARS} of {frame.width:,}."
    fitted = list(dict.fromkeys(name for own in model.encoder.learned for name in own.columns))
    if were_learned and fitted:  # Their scores hold each of these rows' own target.
        note += f" The model learned from these rows, which may overstate {listed(fitted)}."
    names = [reasons.columns[n] for n in order]
    yield Section("What drives it", note, _bars(names, sizes[order]))
    if len(classes) <= 2:
        usual, described = _answers(model, frame).mean(), names[:MOST_DESCRIBED]
        rows = [row for name in described for row in _ends(model, frame, whole[name], usual)]
        note = (
            f"How a value moves {what}, with all else as it is. "
            "These are patterns in the table, not proof of cause."
        )
        table = TextTable(["column", "highest at", "lowest at"], rows, left=[0, 1, 2])
        yield from [Section("Which way", note, table=table)] if rows else []


def _answers(model: Model, frame: pl.DataFrame) -> np.ndarray:
    """Amounts, or the positive class's chances in percent."""
    head, outputs = model.head, model.predict_estimates(frame)
    return 100 * outputs[:, head.positive] if isinstance(head, Classification) else outputs


def _ends(model: Model, frame: pl.DataFrame, cells: pl.Series, usual: float) -> Iterator[list[str]]:
    """Of a column's levels or thirds, and its blanks: those that raise and lower the mean most."""
    name, cells, groups = cells.name, unnamed(cells), model.encoder.level_groups
    values = {own: cells.filter(rows) for own, rows in row_groups(cells, MOST_VALUES).items()}
    if not (cells.dtype.is_numeric() or cells.dtype.is_temporal()):
        known = (
            groups[name][1].plain_levels[: len(groups[name][1].levels)] if name in groups else ()
        )
        cells = as_text(cells)
        seen = [own for own, rows in commonest(cells, MOST_LEVELS).items() if rows >= FEWEST_ROWS]
        values = {own: pl.Series([own]) for own in [*known[:MOST_LEVELS], *seen]}
    if cells.has_nulls() or model.encoder.by_name[name].missing >= FEWEST_ROWS:
        values["blank"] = cells.clear(1)
    if len(values) < 2:
        return
    drawn = (own.sample(frame.height, with_replacement=True, seed=0) for own in values.values())
    changed = pl.concat([frame] * len(values)).with_columns(pl.concat(drawn).alias(name))
    changes = _answers(model, changed).reshape(len(values), -1).mean(axis=1) - usual
    lowest, *_, highest = sorted(zip(values, changes, strict=True), key=lambda pair: pair[1])
    yield [name, *(f"{own} ({'+' * int(by > 0)}{_rough(by)})" for own, by in (highest, lowest))]


def _rough(value: float) -> str:
    return amount(float(f"{value:.2g}"))


def _bars(names: list[str], sizes: np.ndarray) -> str:
    plot = Plot()
    plot.bar_label(plot.barh(range(len(names)), sizes), list(map(_rough, sizes)), padding=3)
    plot.label_rows(names, 28, margin=0.3)
    plot.set(xticks=[], xmargin=0.15)
    plot.spines["bottom"].set_visible(False)
    return plot.svg()


def _top_rows(evaluation: Evaluation) -> Iterator[Section]:
    scored, classes = evaluation.scored_rows, evaluation.classes
    sizes = np.bincount(scored.actual, minlength=len(classes))
    if np.count_nonzero(sizes) < 2 or len(scored.actual) < 1 / TOP_SHARES[0]:
        return
    tops = [round(share * len(scored.actual)) for share in TOP_SHARES]

    def caught(k: int) -> np.ndarray:
        return caught_in_top(scored.actual == k, scored.outputs[:, k], tops)

    if len(classes) > 2:
        note = "Rank the rows by their chance of an answer. The top rows hold this share of it."
        header = ["answer", *(f"top {share:.0%}" for share in TOP_SHARES)]
        rows = [
            [classes[k], *(f"{count / sizes[k]:.0%}" for count in caught(k))]
            for k in np.flatnonzero(sizes).tolist()
        ]
    else:
        label, size = shown(str(classes[k := _positive(evaluation)])), sizes[k]
        found, header = caught(k), ["act on", "rows", f'"{label}" in them', f'of all "{label}"']
        note = (
            f'Act on the {TOP_SHARES[0]:.0%} of rows that are likeliest to be "{label}", and you '
            f"reach {found[0] / size:.0%} of all that are. Rows picked at random would reach "
            f"{TOP_SHARES[0]:.0%}."
        )
        rows = [
            [f"top {share:.0%}", f"{top:,}", f"{count:,.0f}", f"{count / size:.0%}"]
            for share, top, count in zip(TOP_SHARES, tops, found, strict=True)
        ]
    note += _sampling_note(evaluation)
    how = by_face(
        "run densa predict MODEL FILE --with-input --out list.xlsx",
        "call predict_proba on them",
        "drop their file on the app and download the predictions",
    )
    lines = [f"For such a list, sort your own rows by their probability. To get it, {how}."]
    yield Section("Acting on the top rows", note, table=TextTable(header, rows), lines=lines)


def caught_in_top(is_class: np.ndarray, scores: np.ndarray, tops: Sequence[int]) -> np.ndarray:
    """Rows that tie across a cut count pro rata, so that their order in the file plays no part."""
    _, level, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    return np.interp(tops, [0, *sizes.cumsum()], [0, *np.bincount(level, is_class).cumsum()])
