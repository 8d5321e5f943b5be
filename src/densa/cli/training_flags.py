"""The flags that say what to train and how."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from densa.cli.output import Output
from densa.errors import DensaError

if TYPE_CHECKING:
    from densa.io.checkpoints import Checkpoint
    from densa.model.recipe import Recipe
    from densa.training.fit import FitOptions

_network = partial(Option, rich_help_panel="Network (the recipe chooses what is not given)")
_effort = partial(Option, rich_help_panel="Time")
_costs = partial(Option, rich_help_panel="Rare or costly classes")
_axis = partial(Option, rich_help_panel="Grid (as for train; repeat a flag to try each value)")
_LOSSES = "log or squared; absolute for the median; poisson for a count."


def _parser(kind: type, complaint: str) -> Callable[[str], Any]:
    def parse(typed: str) -> Any:
        try:
            return kind(typed)
        except ValueError:
            raise BadParameter(complaint.format(typed)) from None

    return parse


_seconds = _parser(float, 'it takes a number of seconds, such as 300 for five minutes, not "{}".')
_one_rate = _parser(float, '"{}" is not one number. Repeat the flag to try several.')
_one_count = _parser(int, '"{}" is not one whole number. Repeat the flag to try several.')
_rates = partial(_axis, metavar="RATE", parser=_one_rate)
_counts = partial(_axis, metavar="N", parser=_one_count)

Jobs = Annotated[int | None, _effort(metavar="N", help="Threads; all cores by default.")]
Resume = Annotated[
    bool, Option("--resume", help="Go on from the checkpoint that a long run left beside --out.")
]

# The test file counts by its content, and threads change no result.
_NOT_SETTINGS = ("test", "jobs")


@dataclass(frozen=True)
class RecipeFlags:
    recipe: Annotated[
        str | None,
        _network(
            metavar="NAME",
            help="tuned, the default; best, which spends --time-limit or a minute; or plain. "
            "Any of the next five flags selects plain.",
        ),
    ] = None
    hidden: Annotated[
        str | None, _network(metavar="SIZES", help="Units per hidden layer: 16,8. 0 for no layer.")
    ] = None
    activation: Annotated[
        str | None, _network(metavar="NAME", help="sigmoid, tanh, relu, silu or identity.")
    ] = None
    optimizer: Annotated[
        str | None, _network(metavar="NAME", help="sgd, momentum, nesterov or adam.")
    ] = None
    learning_rate: Annotated[float | None, _network(metavar="RATE", help="The size of a step.")] = (
        None
    )
    loss: Annotated[str | None, _network(metavar="NAME", help=_LOSSES)] = None
    epochs: Annotated[int | None, _network(metavar="N", help="Most passes over the rows.")] = None
    batch_size: Annotated[int | None, _network(metavar="N", help="Rows per step.")] = None
    patience: Annotated[
        int | None,
        _network(metavar="N", help="Stop after N epochs with no better validation loss."),
    ] = None
    members: Annotated[int | None, _network(metavar="N", help="Networks to average.")] = None

    def choose(self) -> "Recipe":
        from densa.training.recipes import chosen_recipe

        return chosen_recipe(asdict(self) | {"hidden": layer_sizes(self.hidden)})[0]


@dataclass(frozen=True)
class FitFlags:
    time_limit: Annotated[
        float | None,
        _effort(
            metavar="SECONDS", parser=_seconds, help="Give each fit about this much time at most."
        ),
    ] = None
    jobs: Jobs = None
    class_weight: Annotated[
        list[str] | None, _costs(metavar="WEIGHTS", help="balanced, or CLASS=WEIGHT for a class.")
    ] = None
    positive: Annotated[
        str | None, _costs(metavar="CLASS", help="The class of interest, which is costly to miss.")
    ] = None
    min_recall: Annotated[
        float | None, _costs(metavar="SHARE", help="Catch at least this share of it, such as 0.98.")
    ] = None
    miss_cost: Annotated[
        float | None, _costs(metavar="N", help="Count a miss as N false alarms.")
    ] = None

    def choose(self) -> "FitOptions":
        from densa.model.recipe import threshold_goal
        from densa.training.fit import FitOptions

        goal = threshold_goal(self.positive, self.min_recall, self.miss_cost)
        return FitOptions(self.time_limit, self.jobs, goal)

    def class_weights(self) -> str | dict[str, float] | None:
        if (typed := ",".join(self.class_weight or ())) in ("", "balanced"):
            return typed or None
        # A label may hold a comma or an equals sign; a weight holds neither.
        pair = re.compile(r"(.+?)=\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(?:,|$)")
        if pair.sub("", typed):
            raise DensaError(f'--class-weight takes balanced or CLASS=WEIGHT, not "{typed}".')
        return {label: float(weight) for label, weight in pair.findall(typed)}


@dataclass(frozen=True)
class GridFlags:
    recipe: Annotated[list[str] | None, _axis(metavar="NAME", help="tuned, best or plain.")] = None
    hidden: Annotated[list[str] | None, _axis(metavar="SIZES", help="Such as 16,8.")] = None
    activation: Annotated[list[str] | None, _axis(metavar="NAME", help="Such as tanh.")] = None
    optimizer: Annotated[list[str] | None, _axis(metavar="NAME", help="Such as sgd.")] = None
    learning_rate: Annotated[list[float] | None, _rates(help="Step size.")] = None
    loss: Annotated[list[str] | None, _axis(metavar="NAME", help=_LOSSES)] = None
    epochs: Annotated[list[int] | None, _counts(help="Most passes.")] = None
    batch_size: Annotated[list[int] | None, _counts(help="Rows per step.")] = None
    patience: Annotated[list[int] | None, _counts(help="Epochs to wait.")] = None
    members: Annotated[list[int] | None, _counts(help="Networks to average.")] = None

    def choices(self) -> dict[str, Any]:
        given = asdict(self) | {"hidden": [layer_sizes(typed) for typed in self.hidden or ()]}
        return {name: values for name, values in given.items() if values}


def layer_sizes(typed: str | None) -> tuple[int, ...] | None:
    if typed is None:
        return None
    try:
        sizes = tuple(int(size) for size in typed.strip("()[] ").replace(",", " ").split())
    except ValueError:
        raise DensaError(f'--hidden takes whole numbers, such as 16,8, not "{typed}".') from None
    return () if sizes == (0,) else sizes


def checkpoint_for(
    out: Path | None,
    sources: list[str | None],
    groups: list[Any],
    resume: bool,
    output: Output,
    **more_settings: Any,
) -> "Checkpoint | None":
    """`groups` are the command's groups of flags. Call this before the data is read."""
    from densa.io.checkpoints import open_checkpoint

    flags = {name: value for group in groups for name, value in asdict(group).items()}
    settings = {name: value for name, value in flags.items() if name not in _NOT_SETTINGS}
    checkpoint = open_checkpoint(out, sources, settings | more_settings, resume)
    if checkpoint is not None and resume:
        found = "Resuming from" if checkpoint.resumed else "Starting afresh, as there is no"
        output.say(f"{found} {checkpoint.folder}.")
    return checkpoint
