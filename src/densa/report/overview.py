"""The first part of `train`'s page, for a reader who knows the table but not machine learning."""

from collections.abc import Iterator, Sequence

import numpy as np

from densa.analysis.evaluation import Evaluation
from densa.analysis.training import Training
from densa.model.classification import Classification
from densa.model.metrics import ClassificationScores
from densa.report.document import Section, TextTable, amount, file_name, left_out_columns
from densa.wording import counted, shown

TOP_SHARES = (0.1, 0.2, 0.5)
MOST_NAMED = 30


def title(training: Training) -> str:
    source = f" from {file_name(training.source)}" if training.source else ""
    return f'Predicting "{training.model.head.name}"{source}'


def introduction(training: Training) -> str:
    model, scored = training.model, counted(training.evaluation.scores.rows, "row")
    features = counted(sum(column.is_feature for column in model.encoder.columns), "other column")
    check = f"It was then tested on {scored} that it had never seen."
    if training.scored_on != "test":
        check = f"It was checked on {scored} of those, each by a part that had not learned from it."
    return (
        f'The model learned to predict "{shown(model.head.name)}" from {features}, '
        f"in {counted(training.rows, 'row')}. {check}"
    )


def overview_sections(training: Training) -> Iterator[Section]:
    evaluation = training.evaluation
    yield _class_results(evaluation) if evaluation.classes else _misses(evaluation)
    yield _left_out(training)
    if evaluation.classes:
        yield from _top_rows(evaluation)


def positive_class(evaluation: Evaluation) -> int:
    """Of two classes: the one given to `--positive`, or else the rarer."""
    head, scores = evaluation.scored_rows.model.head, evaluation.scores
    assert isinstance(head, Classification) and isinstance(scores, ClassificationScores)
    first, second = scores.confusion.sum(axis=1)[:2]
    return head.threshold.positive if head.threshold else int(second <= first)


def _sampling_note(evaluation: Evaluation) -> str:
    size = len(evaluation.scored_rows.actual)
    return f" From a sample of {size:,} of the rows." if size < evaluation.scores.rows else ""


def _misses(evaluation: Evaluation) -> Section:
    scored = evaluation.scored_rows
    offsets = scored.model.offsets(scored.frame)
    guess = evaluation.guess * (1 if offsets is None else offsets)
    misses = [np.abs(scored.actual - said) for said in (scored.outputs, guess)]
    rows = [
        ("on average, off by", *(amount(own.mean()) for own in misses)),
        ("half are within", *(amount(np.quantile(own, 0.5)) for own in misses)),
        ("9 in 10 are within", *(amount(np.quantile(own, 0.9)) for own in misses)),
    ]
    low, high = map(amount, np.quantile(scored.actual, [0.05, 0.95]))
    note = (
        f'How far the predictions are from the true "{shown(scored.model.head.name)}", '
        f"which is mostly between {low} and {high}.{_sampling_note(evaluation)}"
    )
    constant = amount(evaluation.guess) if offsets is None else "the mean rate"
    header = ["", "the model", f"always guessing {constant}"]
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


def _left_out(training: Training) -> Section:
    model = training.model
    columns = list(left_out_columns(model.encoder.columns, model.head.offset, MOST_NAMED))
    notes = [f"Note: {note}." for note in training.notes]
    return Section("What was left out", lines=[*(columns or ["No column was left out."]), *notes])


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
        label, size = shown(str(classes[k := positive_class(evaluation)])), sizes[k]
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
    yield Section("Acting on the top rows", note, table=TextTable(header, rows))


def caught_in_top(is_class: np.ndarray, chances: np.ndarray, tops: Sequence[int]) -> np.ndarray:
    """Rows that tie across a cut count pro rata, so that their order in the file plays no part."""
    _, level, sizes = np.unique(-chances, return_inverse=True, return_counts=True)
    return np.interp(tops, [0, *sizes.cumsum()], [0, *np.bincount(level, is_class).cumsum()])
