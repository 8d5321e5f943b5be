"""The document of `train`, and the lines that say beforehand what will be trained."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from densa import report
from densa.analysis.training import Training
from densa.encoding.text import SAYS_NOTHING
from densa.model.classification import Classification
from densa.model.recipe import Recipe
from densa.model.regression import Count, Regression
from densa.model.thresholds import count_alarms
from densa.report.conclusion import conclusion
from densa.report.document import Bold, Chapter, Document, Part, Plots, Section, TextTable
from densa.report.evaluation import commonest_mistake, evaluation_plots, score_parts
from densa.report.inspection import left_out_columns
from densa.training.candidates import Tried
from densa.training.dataset import Dataset
from densa.training.loop import OUT_OF_EPOCHS
from densa.wording import amount, counted, file_name, setting, shown

MOST_PLAUSIBLE_CLASSES = 100


def describe_dataset(dataset: Dataset) -> Iterator[str]:
    for table in filter(None, [dataset.table, dataset.test_table]):
        yield f"Streaming {table.name} from disk: it has {table.rows:,} rows."
    task, columns, roles = dataset.head_type.task, dataset.columns or (), dataset.roles
    other = "regression" if task == "classification" else "classification"
    target = dataset.training.frame[dataset.target]
    could_differ = target.dtype.is_numeric() and 2 < target.n_unique() <= MOST_PLAUSIBLE_CLASSES
    counts = ", or --loss poisson for counts" if other == "regression" else ""
    was_inferred = could_differ and dataset.task_reason != "asked"
    hint = f" (or use --task {other}{counts})" if was_inferred else ""
    yield f'Task: {task} of "{dataset.target}", as {dataset.task_reason}{hint}.'
    features = sum(column.is_feature for column in columns)
    yield f"Features: {counted(features, 'column')}."
    yield from left_out_columns(columns, roles.exposure)
    if roles.group:
        yield f'Rows with the same "{roles.group}" stay on one side of every split.'
    if roles.time and dataset.structure.step and dataset.new_rows.is_named:
        yield f"The table has {dataset.structure.describe()}."
    if roles.time and dataset.new_rows.is_named:
        yield f'Rows are held out in order of "{roles.time}": the latest for any test.'
    if roles.exposure:
        yield f'A predicted count is in proportion to "{roles.exposure}".'
    if roles.weight:
        yield f'Rows count by "{roles.weight}", in training and in the scores.'


def describe_recipe(recipe: Recipe, was_named: bool) -> str:
    chosen = recipe.name == "plain" and not was_named
    why = ", as the flags describe a network (or add --recipe tuned)" if chosen else ""
    return f"Recipe: {recipe.name}{why}."


def build_document(training: Training) -> Document:
    source = f" from {file_name(training.source)}" if training.source else ""
    return Document(
        list(training_parts(training)),
        f'Predicting "{training.model.head.name}"{source}',
        conclusion(training.evaluation, training.scored_on),
        list(training_details(training)),
    )


def training_details(training: Training) -> Iterator[str]:
    yield _introduction(training)
    if training.interrupted:
        yield "Training was interrupted: this is the best model until then."
    yield from _caveats(training)
    yield from commonest_mistake(training.evaluation)


def training_parts(training: Training, *headings: Bold) -> Iterator[Part]:
    yield Plots(lambda: report.overview.overview_sections(training))
    yield Chapter("In detail")
    yield Section(above=[*headings, *_summary(training)])
    if portfolio := training.portfolio:
        kept = [own for own in portfolio.ranked if own.weight]
        note = (
            "A loss is out of fold, over the default's. Weighted together they reach "
            f"{portfolio.loss:.3f}; expect a smaller gain on new rows."
        )
        yield Section(table=_settings_table(kept), below=[note])
    if tradeoff := training.tradeoff:
        rule = f'Predicts "{tradeoff.positive}" from a probability of {tradeoff.cut:.3g}'
        rule += ", a threshold chosen on validation rows"
        yield Section("Threshold", f"{rule}.", table=_tradeoff_table(training), above=[Bold(rule)])
    yield from score_parts(training.evaluation, training.scored_on)
    yield Section(above=list(_caveats(training)))
    yield evaluation_plots(training.evaluation)
    yield Chapter("Engineering")
    yield Section("Training", lines=list(_summary(training)))
    if portfolio:
        tried = _settings_table(portfolio.ranked)
        yield Section("Settings tried", note, table=tried, wide=True, page_only=True)
    yield Plots(lambda: report.model_plots.loss_sections(training.model.histories))
    yield Plots(lambda: report.model_plots.network_sections(training.model))


def _introduction(training: Training) -> str:
    model, scored = training.model, counted(training.evaluation.scores.rows, "row")
    rows = counted(training.rows_before_test or training.rows, "row")
    features = counted(sum(column.is_feature for column in model.encoder.columns), "other column")
    check = f"It was then tested on {scored} that it had never seen."
    if training.scored_on != "test":
        check = f"It was checked on {scored}, each held back from the part that predicted it."
    return (
        f'The model learned to predict "{shown(model.head.name)}" from {features}, '
        f"in {rows}. {check} {' '.join(_what_was_learned(training))}"
    ).rstrip()


def _what_was_learned(training: Training) -> Iterator[str]:
    if training.rows_before_test:
        yield f"After the test, it was trained again on every row: {training.rows:,} in all."
    elif training.rows_left_out:
        everything = setting("test_size", 0)
        yield f"A streamed table is trained on once, without its test rows; {everything} has none."


def _caveats(training: Training) -> Iterator[str]:
    if training.scored_on != "test":
        yield f"These are {training.scored_on} figures: expect slightly worse on new rows."


def _summary(training: Training) -> Iterator[str]:
    model, recipe = training.model, training.model.recipe
    networks = counted(len(model.members), "network")
    size = f"({counted(model.parameters, 'parameter')})"
    if training.portfolio:
        yield f"Kept {networks} {size} of those trained in {training.seconds:.2f} s."
        yield training.portfolio.summary
    else:
        sizes = ",".join(map(str, recipe.hidden or ()))
        layers = f"{sizes} {recipe.activation} units" if sizes else "no hidden layer"
        small = sum(own.is_whitened for own in model.members)
        large = len(model.members) - small
        kinds = [f"{counted(large, 'network')} of {layers}"] * bool(large)
        kinds += [f"{counted(small, 'small network')} on whitened inputs"] * bool(small)
        yield f"Trained {' and '.join(kinds)} {size} in {training.seconds:.2f} s."
        reasons = dict.fromkeys(h.reason for h in model.histories if h.reason != OUT_OF_EPOCHS)
        ending = f". Stopped early: {'; '.join(reasons)}" if reasons else ", as planned"
        steps = f"{recipe.optimizer} at rate {recipe.learning_rate:g}"
        yield f"{counted(model.epochs, 'epoch')} of {steps}{ending}."
    yield from left_out_columns([c for c in model.encoder.columns if c.left_out == SAYS_NOTHING])
    validated = training.rows - training.rows_trained
    split = f": it learned from {training.rows_trained:,} and was validated on {validated:,}"
    yield f"The model saw {counted(training.rows, 'row')}{split if validated else ''}."
    yield from _what_was_learned(training)
    if isinstance(head := model.head, Regression) and head.trend:
        time = model.encoder.number_inputs[0]
        is_date = any(c.name == time.column and c.holds == "dates" for c in model.encoder.columns)
        step = head.trend.slope / time.spread
        change = "+" * (step > 0) + amount(step, 3)
        if isinstance(head, Count):
            change = f"{100 * step:+.3g}% of the mean count"
        unit = "day" if is_date else "unit"
        yield f'It carries a trend forward: {change} per {unit} of "{time.column}".'


def _settings_table(tried: Sequence[Tried]) -> TextTable:
    header = ["settings", "folds", "seconds", "loss", "weight"]
    return TextTable(header, [own.cells for own in tried])


def _tradeoff_table(training: Training) -> TextTable:
    """On the rows that the headline is of. As there, only the recall goes by their weights."""
    scored, head = training.evaluation.scored_rows, training.model.head
    assert isinstance(head, Classification) and head.threshold is not None
    positive, scorer = head.threshold.positive, cast(Classification, scored.model.head)
    rules = [("likeliest class", replace(scorer, threshold=None)), ("threshold", scorer)]
    weights = (scored.actual == positive) * (1.0 if scored.weights is None else scored.weights)
    rows = []
    for name, rule in rules:
        said = rule.decide(scored.outputs[:, : len(rule.labels)]) == positive
        own = count_alarms(scored.actual == positive, said)
        recall = weights @ said / (weights.sum() or 1)
        rows.append((name, f"{recall:.1%}", f"{own.missed:,}", f"{own.false_alarms:,}"))
    where = f"on {counted(len(scored.actual), f'{training.scored_on} row')}"
    return TextTable([where, "recall", "missed", "false alarms"], rows)
