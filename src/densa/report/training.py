"""What is about to be trained and how it went, for the terminal."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import RenderableType

from densa.model.recipe import Recipe
from densa.model.streams import Sample
from densa.report.evaluation import describe_evaluation
from densa.report.text import Cells, grid, line
from densa.study.costs import Tradeoff
from densa.study.problem import Problem, Tables
from densa.study.training import Training
from densa.wording import counted, listed

MOST_PLAUSIBLE_CLASSES = 100


def describe_streaming(tables: Tables) -> Iterator[RenderableType]:
    for table in tables:
        if isinstance(table, Sample):
            yield line(f"Streaming {table.name} from disk: it has {table.rows:,} rows.")


def describe_problem(problem: Problem) -> Iterator[RenderableType]:
    other = "regression" if problem.task == "classification" else "classification"
    target = problem.training[problem.target]
    could_differ = target.dtype.is_numeric() and 2 < target.n_unique() <= MOST_PLAUSIBLE_CLASSES
    hint = f" (or use --task {other})" if could_differ and problem.task_reason != "asked" else ""
    yield line(f'Task: {problem.task} of "{problem.target}", as {problem.task_reason}{hint}.')
    features = sum(column.is_feature for column in problem.columns)
    yield line(f"Features: {counted(features, 'column')}.")
    left_out = defaultdict(list)
    for column in problem.columns:
        if column.left_out and not column.is_target:
            left_out[column.left_out].append(column.name)
    for reason, names in left_out.items():
        subject = "each" if len(names) > 1 else "it"
        yield line(f"Left out {listed(names)}: {subject} {reason.removeprefix('it ')}.")
    if problem.split.group:
        yield line(f'Rows with the same "{problem.split.group}" stay on one side of every split.')
    if problem.split.time:
        yield line(
            f'Rows are held out in order of "{problem.split.time}": the latest for any test.'
        )


def describe_recipe(recipe: Recipe, was_named: bool) -> RenderableType:
    chosen = recipe.name == "plain" and not was_named
    why = ", as the flags describe a network (or add --recipe tuned)" if chosen else ""
    return line(f"Recipe: {recipe.name}{why}.")


def describe_training(training: Training, width: int) -> Iterator[RenderableType]:
    yield from map(line, training_sentences(training))
    if training.tradeoff:
        yield ""
        yield line(threshold_rule(training.tradeoff), "bold")
        yield grid(*tradeoff_table(training.tradeoff), left=[0])
    yield ""
    yield from describe_evaluation(training.evaluation, training.scored_on, width)
    if training.scored_on != "test":
        yield ""
        yield line(f"These are {training.scored_on} figures: expect a little less on new rows.")


def training_sentences(training: Training) -> Iterator[str]:
    model, recipe = training.model, training.model.recipe
    sizes = ",".join(map(str, recipe.hidden or ()))
    layers = f"{sizes} {recipe.activation} units" if sizes else "no hidden layer"
    yield (
        f"Trained {counted(len(model.members), 'network')} of {layers} "
        f"({counted(model.parameters, 'parameter')}) in {training.seconds:.2f} s."
    )
    reasons = "; ".join(dict.fromkeys(history.reason for history in model.histories))
    steps = f"{recipe.optimizer} at rate {recipe.learning_rate:g}"
    yield (f"{counted(model.epochs, 'epoch')} of {steps}. Stopped: {reasons}.")
    watched = training.rows - training.rows_trained
    split = f": it learned from {training.rows_trained:,} and was validated on {watched:,}"
    yield (f"The model saw {counted(training.rows, 'row')}{split if watched else ''}.")


def threshold_rule(tradeoff: Tradeoff) -> str:
    rule = f'Predicts "{tradeoff.positive}" from a probability of {tradeoff.cut:.3g}'
    return f"{rule}, a threshold chosen on validation rows"


def tradeoff_table(tradeoff: Tradeoff) -> Cells:
    rows = [
        (name, f"{a.caught / (a.caught + a.missed):.1%}", f"{a.missed:,}", f"{a.false_alarms:,}")
        for name, a in [("likeliest class", tradeoff.before), ("threshold", tradeoff.after)]
    ]
    return ["rule", "recall", "missed", "false alarms"], rows
