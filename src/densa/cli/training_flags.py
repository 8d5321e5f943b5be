"""The flags that say what to train and how."""

import re
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from densa.errors import DensaError

if TYPE_CHECKING:
    from densa.model.recipe import Recipe
    from densa.study.problem import Problem
    from densa.study.training import Controls

_network = partial(Option, rich_help_panel="Network (the recipe chooses what is not given)")
_effort = partial(Option, rich_help_panel="Time")
_costs = partial(Option, rich_help_panel="Rare or costly classes")


def _seconds(typed: str) -> float:
    try:
        return float(typed)
    except ValueError:
        raise BadParameter(
            f'it takes a number of seconds, such as 300 for five minutes, not "{typed}".'
        ) from None


TimeLimit = Annotated[
    float | None,
    _effort(metavar="SECONDS", parser=_seconds, help="Give each fit about this much time at most."),
]
ClassWeights = Annotated[
    list[str] | None, _costs(metavar="WEIGHTS", help="balanced, or CLASS=WEIGHT for a class.")
]
Jobs = Annotated[int | None, _effort(metavar="N", help="Threads; all cores by default.")]


@dataclass(frozen=True)
class RecipeFlags:
    recipe: Annotated[
        str | None,
        _network(
            metavar="NAME",
            help="tuned, the default, or plain. Any of the next five flags selects plain.",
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
    loss: Annotated[str | None, _network(metavar="NAME", help="log or squared.")] = None
    epochs: Annotated[int | None, _network(metavar="N", help="Most passes over the rows.")] = None
    batch_size: Annotated[int | None, _network(metavar="N", help="Rows per step.")] = None
    patience: Annotated[
        int | None,
        _network(metavar="N", help="Stop after N epochs with no better validation loss."),
    ] = None
    members: Annotated[int | None, _network(metavar="N", help="Networks to average.")] = None

    def choose(self) -> "Recipe":
        from densa.model.recipe import choose_recipe

        settings: dict[str, Any] = asdict(self) | {"hidden": layer_sizes(self.hidden)}
        return choose_recipe(settings.pop("recipe"), **settings)


@dataclass(frozen=True)
class ControlFlags:
    time_limit: TimeLimit = None
    jobs: Jobs = None
    class_weight: ClassWeights = None
    positive: Annotated[
        str | None, _costs(metavar="CLASS", help="The class that is costly to miss.")
    ] = None
    min_recall: Annotated[
        float | None, _costs(metavar="SHARE", help="Catch at least this share of it, such as 0.98.")
    ] = None
    miss_cost: Annotated[
        float | None, _costs(metavar="N", help="Count a miss as N false alarms.")
    ] = None

    def choose(self) -> "Controls":
        from densa.study.costs import CostlyMiss
        from densa.study.training import Controls

        goal = None
        if self.positive is not None:
            goal = CostlyMiss(self.positive, self.min_recall, self.miss_cost)
        elif self.min_recall is not None or self.miss_cost is not None:
            raise DensaError("--min-recall and --miss-cost need --positive to name the class.")
        return Controls(self.time_limit, self.jobs, _class_weights(self.class_weight), goal)


def estimator_settings(problem: "Problem", controls: "Controls") -> dict[str, Any]:
    """For the model file. `--jobs` is left out, so that the file does not depend on it."""
    from densa.study.training import match_classes

    return {
        "class_weight": match_classes(problem, controls),
        "time_limit": controls.time_limit,
        "random_state": problem.split.seed,
    }


def layer_sizes(typed: str | None) -> tuple[int, ...] | None:
    if typed is None:
        return None
    try:
        sizes = tuple(int(size) for size in typed.strip("()[] ").replace(",", " ").split())
    except ValueError:
        raise DensaError(f'--hidden takes whole numbers, such as 16,8, not "{typed}".') from None
    return () if sizes == (0,) else sizes


def _class_weights(typed: list[str] | None) -> str | dict[str, float] | None:
    if not typed:
        return None
    if typed == ["balanced"]:
        return "balanced"
    # A label may hold a comma or an equals sign; a weight holds neither.
    pair = re.compile(r"(.+?)=\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(?:,|$)")
    joined = ",".join(typed)
    if pair.sub("", joined):
        raise DensaError(f'--class-weight takes balanced or CLASS=WEIGHT, not "{joined}".')
    return {label: float(weight) for label, weight in pair.findall(joined)}
