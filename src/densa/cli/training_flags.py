"""The flags that say what to train and how."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import BadParameter

from densa.cli.flags import flag, switch
from densa.cli.output import Output
from densa.errors import DensaError

if TYPE_CHECKING:
    from densa.io.checkpoints import Checkpoint
    from densa.model.recipe import Recipe
    from densa.training.fit import FitOptions

_network = partial(flag, rich_help_panel="Network (the recipe chooses what is not given)")
_effort = partial(flag, rich_help_panel="Time")
_costs = partial(flag, rich_help_panel="Rare or costly classes")
_axis = partial(flag, rich_help_panel="Grid (as for train; repeat a flag to try each value)")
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
_rates = partial(_axis, "RATE", parser=_one_rate)
_counts = partial(_axis, "N", parser=_one_count)

JOBS = _effort("N", "Threads; all cores by default.")
RESUME = switch("--resume", "Go on from the checkpoint that a long run left beside --out.")

# The test file counts by its content, and threads change no result.
_NOT_SETTINGS = ("test", "jobs")


@dataclass(frozen=True)
class RecipeFlags:
    recipe: str | None = _network(
        "NAME",
        "tuned, the default; best, which spends --time-limit or a minute; or plain. "
        "Any of the next five flags selects plain.",
    )
    hidden: str | None = _network("SIZES", "Units per hidden layer: 16,8. 0 for no layer.")
    activation: str | None = _network("NAME", "sigmoid, tanh, relu, silu or identity.")
    optimizer: str | None = _network("NAME", "sgd, momentum, nesterov or adam.")
    learning_rate: float | None = _network("RATE", "The size of a step.")
    loss: str | None = _network("NAME", _LOSSES)
    epochs: int | None = _network("N", "Most passes over the rows.")
    batch_size: int | None = _network("N", "Rows per step.")
    patience: int | None = _network("N", "Stop after N epochs with no better validation loss.")
    members: int | None = _network("N", "Networks to average.")

    def choose(self) -> "Recipe":
        from densa.training.recipes import chosen_recipe

        return chosen_recipe(asdict(self) | {"hidden": layer_sizes(self.hidden)})[0]


@dataclass(frozen=True)
class FitFlags:
    time_limit: float | None = _effort(
        "SECONDS", "Give each fit about this much time at most.", parser=_seconds
    )
    jobs: int | None = JOBS
    class_weight: list[str] | None = _costs("WEIGHTS", "balanced, or CLASS=WEIGHT for a class.")
    positive: str | None = _costs("CLASS", "The class of interest, which is costly to miss.")
    min_recall: float | None = _costs("SHARE", "Catch at least this share of it, such as 0.98.")
    miss_cost: float | None = _costs("N", "Count a miss as N false alarms.")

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
    recipe: list[str] | None = _axis("NAME", "tuned, best or plain.")
    hidden: list[str] | None = _axis("SIZES", "Such as 16,8.")
    activation: list[str] | None = _axis("NAME", "Such as tanh.")
    optimizer: list[str] | None = _axis("NAME", "Such as sgd.")
    learning_rate: list[float] | None = _rates("Step size.")
    loss: list[str] | None = _axis("NAME", _LOSSES)
    epochs: list[int] | None = _counts("Most passes.")
    batch_size: list[int] | None = _counts("Rows per step.")
    patience: list[int] | None = _counts("Epochs to wait.")
    members: list[int] | None = _counts("Networks to average.")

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
