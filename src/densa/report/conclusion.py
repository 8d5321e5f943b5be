"""The sentence that says how good a model is, in the measure that its user chose."""

import math
from collections.abc import Sequence

import numpy as np

from densa.analysis.evaluation import Evaluation, Headline, NewRowsTest
from densa.model.metrics import ClassificationScores, Metric
from densa.model.uncertainty import Interval
from densa.wording import amount, counted, figure, listed, setting, shown


def conclusion(evaluation: Evaluation, scored_on: str) -> str:
    """It leads with the scores on new rows, where those are worse."""
    leads = [_of_new_rows(evaluation, own) for own in evaluation.new_rows]
    return " ".join([*leads, _of_the_test(evaluation, scored_on)])


def _of_new_rows(evaluation: Evaluation, new: NewRowsTest) -> str:
    names, usual, theirs = listed(new.columns), evaluation.headline, new.evaluation.headline
    what = f"values of {names}" if len(new.columns) == 1 else f"combinations of {names}"
    known, others = f"for {what} that it has seen", "for new ones"
    if new.kind == "later":
        known, others = f"within the times in {names} that it has seen", "for later ones"
    name, values = theirs.measure, (usual.value, theirs.value)
    if name == "cost":  # It is a total, and the tests differ in size.
        values = usual.value / evaluation.scores.rows, theirs.value / new.evaluation.scores.rows
    seen, unseen = (figure(value, name) for value in values)
    title = Metric(name, theirs.positive).title
    if name in ("rmse", "mae"):
        sentence = f"The model is off by {seen} {known}, and by {unseen} {others} ({title})."
    elif name == "accuracy":
        sentence = f"The model is right {seen} of the time {known}, and {unseen} {others}."
    else:
        each = " a row" * (name == "cost")
        sentence = f"The model's {title} is {seen}{each} {known}, and {unseen} {others}."
    doubt = f" There it is not clearly better than {guessing(new.evaluation)}."
    return sentence + ("" if theirs.beats_guess else doubt)


def _of_the_test(evaluation: Evaluation, scored_on: str) -> str:
    total, repeats = evaluation.scores.rows, evaluation.repeats
    sentence = _sentence(evaluation, counted(total, f"{scored_on} row"))
    if repeats is None:
        return sentence
    sentence += f" But {repeats.rows:,} of the {scored_on} rows repeat training rows"
    if repeats.without is None:
        return f"{sentence}, so this says little about new rows. Test on others."
    others = counted(total - repeats.rows, "row")
    return f"{sentence}, which may flatter it. Without them: {_sentence(repeats.without, others)}"


def is_plain_success(evaluation: Evaluation) -> bool:
    """Whether the table of scores says all that the conclusion does."""
    headline, usual = evaluation.headline, evaluation.scored_rows.model.head.metric
    has_caveat = evaluation.repeats or evaluation.new_rows
    return headline.measure == usual and headline.beats_guess and not has_caveat


def guessing(evaluation: Evaluation) -> str:
    """The baseline, as in "against 3.1 for always guessing the mean"."""
    name = shown(evaluation.guess_name) if evaluation.guess_is_constant else evaluation.guess_name
    return f"{'always ' * evaluation.guess_is_constant}guessing {name}"


def from_to(ends: Sequence[float | None] | None, measure: str) -> str:
    """Empty unless both ends are known. Stored scores have None for an undefined one."""
    known = [end for end in ends or () if end is not None and math.isfinite(end)]
    return " to ".join(figure(end, measure) for end in known) if len(known) == 2 else ""


def _within(ends: Interval, measure: str) -> str:
    return f" (95% interval {words})" if (words := from_to(ends, measure)) else ""


def _sentence(evaluation: Evaluation, rows: str) -> str:
    headline, scores = evaluation.headline, evaluation.scores
    name, guess = headline.measure, guessing(evaluation)
    value, baseline = figure(headline.value, name), figure(headline.baseline, name)
    title, within = Metric(name, headline.positive).title, from_to(headline.interval, name)
    if headline.alarms:
        return _alarms(headline, rows, scores.rows, guess)
    doubt = " That is not clearly better."
    if not isinstance(scores, ClassificationScores):
        title = f"error ({title})"
        if headline.value >= headline.baseline:
            doubt = " It is no better than that guess."
    elif name == "accuracy":
        return (
            f"The model is right on {value} of {rows}{_within(scores.accuracy_interval, name)}, "
            f"against {baseline} for {guess}."
        ) + ("" if headline.beats_guess else _doubt_of_accuracy(evaluation, scores))
    return (
        f"On {rows} the model's {title} is {value}, against {baseline} for {guess}."
        + ("" if headline.beats_guess else doubt)
        + (within and f" The model's 95% interval is {within}.")
    )


def _doubt_of_accuracy(evaluation: Evaluation, scores: ClassificationScores) -> str:
    has_decayed = any(finding.code == "decay" for finding in evaluation.findings)
    if has_decayed or not (evaluation.ranks and evaluation.guess_is_constant):
        return " Its accuracy is not clearly above that guess's."
    counts = scores.confusion.sum(axis=1)
    rare = shown(str(evaluation.classes[np.where(counts > 0, counts, np.inf).argmin()]))
    return (
        " Its accuracy is not clearly above that guess's, but it does tell the classes apart: "
        f'its ROC AUC is {scores.roc_auc:.2f}, where a guess has 0.5. To catch more of "{rare}", '
        f"train with {setting('positive')} and {setting('min_recall')} or {setting('miss_cost')}."
    )


def _alarms(headline: Headline, rows: str, count: int, guess: str) -> str:
    alarms, goal, label = headline.alarms, headline.goal, f'"{shown(str(headline.positive))}"'
    assert alarms is not None
    false_alarms = counted(alarms.false_alarms, "false alarm")
    if headline.measure == "cost":
        if headline.guess is not None:
            guess = f"calling {'every' if headline.guess else 'no'} row {label}"
        within = from_to(headline.interval, "cost")
        return (
            f"On {rows} the model's mistakes cost {amount(headline.value)} ({alarms.missed:,} "
            f"missed at {goal:g} each, and {false_alarms}{within and f'; 95% interval {within}'}), "
            f"against {amount(headline.baseline)} for {guess}."
        ) + ("" if headline.beats_guess else " That is not clearly better.")
    positives = alarms.caught + alarms.missed
    sentence = (
        f"On {rows} the model's recall is {headline.value:.1%}"
        f"{_within(headline.interval, 'recall')}: it catches {alarms.caught:,} of the "
        f"{positives:,} that are {label}, with {false_alarms}, against {count - positives:,} for "
        f"calling every row {label}."
    )
    if goal is not None and headline.value < goal:
        how = "clearly short" if headline.interval[1] < goal else "within chance"
        sentence += f" That is {how} of the {100 * goal:g}% asked for."
    return sentence + ("" if headline.beats_guess else " It is not clearly better than chance.")
