"""The sentence that says how good a model is, in the measure that its user chose."""

import numpy as np

from densa.analysis.evaluation import Evaluation
from densa.analysis.headline import Headline
from densa.analysis.scoring import Metric
from densa.model.metrics import ClassificationScores, beats_chance, wilson_interval
from densa.model.regression import Median
from densa.report.document import amount
from densa.wording import counted, setting, shown


def conclusion(evaluation: Evaluation, scored_on: str) -> str:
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
    return not (evaluation.headline or evaluation.repeats) and _beats_guess(evaluation)


def constant_name(evaluation: Evaluation) -> str:
    head, when = evaluation.scored_rows.model.head, "recent " * evaluation.guess_is_recent
    if head.exposure:
        return f"{when}mean rate"
    return when + ("median" if isinstance(head, Median) else "mean")


def _sentence(evaluation: Evaluation, rows: str) -> str:
    headline, scores, baseline = evaluation.headline, evaluation.scores, evaluation.baseline
    if not isinstance(scores, ClassificationScores):
        name = headline.measure if headline else evaluation.scored_rows.model.head.metric
        error, constant = getattr(scores, name), getattr(baseline, name)
        return (
            f"On {rows} the model's error ({Metric(name).title}) is {amount(error)}, against "
            f"{amount(constant)} for always guessing the {constant_name(evaluation)}."
        ) + ("" if error < constant else " It is no better than that guess.")
    if headline:
        words = _alarms if headline.alarms else _chosen_metric
        return words(headline, rows, scores)
    assert isinstance(baseline, ClassificationScores)
    low, high = scores.accuracy_interval
    return (
        f"The model is right on {scores.accuracy:.1%} of {rows} (95% interval {low:.1%} to "
        f"{high:.1%}), against {baseline.accuracy:.1%} for always guessing "
        f'"{shown(str(evaluation.guess))}".'
    ) + ("" if _beats_guess(evaluation) else _doubt_of_accuracy(evaluation, scores))


def _beats_guess(evaluation: Evaluation) -> bool:
    scores, baseline = evaluation.scores, evaluation.baseline
    if isinstance(scores, ClassificationScores) and isinstance(baseline, ClassificationScores):
        return scores.accuracy_interval[0] > baseline.accuracy
    name = evaluation.scored_rows.model.head.metric
    return getattr(scores, name) < getattr(baseline, name)


def _doubt_of_accuracy(evaluation: Evaluation, scores: ClassificationScores) -> str:
    counts = scores.confusion.sum(axis=1)
    if not beats_chance(scores.roc_auc, counts):
        return " Its accuracy is not clearly above that guess's."
    rare = shown(str(evaluation.classes[np.where(counts > 0, counts, np.inf).argmin()]))
    return (
        " Its accuracy is not clearly above that guess's, but it does tell the classes apart: "
        f'its ROC AUC is {scores.roc_auc:.2f}, where a guess has 0.5. To catch more of "{rare}", '
        f"train with {setting('positive')} and {setting('min_recall')} or {setting('miss_cost')}."
    )


def _chosen_metric(headline: Headline, rows: str, scores: ClassificationScores) -> str:
    name, figures = headline.measure, (headline.value, headline.baseline)
    value, baseline = (f"{x:.1%}" if name.endswith("accuracy") else f"{x:.3f}" for x in figures)
    title = "accuracy, with the classes weighted,"
    if name != "weighted_accuracy":
        title = Metric(name, headline.positive).title
    guess = "a constant guess"
    if headline.guess is not None and name != "balanced_accuracy":
        guess = f'always guessing "{shown(str(headline.guess))}"'
    doubt = "" if headline.beats_guess else " That is not clearly better."
    return f"On {rows} the model's {title} is {value}, against {baseline} for {guess}.{doubt}"


def _alarms(headline: Headline, rows: str, scores: ClassificationScores) -> str:
    alarms, goal, label = headline.alarms, headline.goal, f'"{shown(str(headline.positive))}"'
    assert alarms is not None
    false_alarms = counted(alarms.false_alarms, "false alarm")
    if headline.measure == "cost":
        return (
            f"On {rows} the model's mistakes cost {amount(headline.value)} ({alarms.missed:,} "
            f"missed at {goal:g} each, and {false_alarms}), against {amount(headline.baseline)} "
            f"for calling {'every' if headline.guess else 'no'} row {label}."
        ) + ("" if headline.beats_guess else " That is not clearly better.")
    positives = alarms.caught + alarms.missed
    low, high = wilson_interval(headline.value, positives)
    sentence = (
        f"On {rows} the model's recall is {headline.value:.1%} (95% interval {low:.1%} to "
        f"{high:.1%}): it catches {alarms.caught:,} of the {positives:,} that are {label}, with "
        f"{false_alarms}, against {scores.rows - positives:,} for calling every row {label}."
    )
    if goal is not None and headline.value < goal:
        how = "clearly short" if high < goal else "within chance"
        sentence += f" That is {how} of the {100 * goal:g}% asked for."
    return sentence + ("" if headline.beats_guess else " It is not clearly better than chance.")
