"""How a model is trained: the user's settings, those of one member, and what a model keeps."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, Self

from densa.errors import DensaError
from densa.limits import MAX_LAYERS, MAX_MEMBERS
from densa.model.classification import Classification
from densa.model.head import Head
from densa.model.regression import HEAD_OF_LOSS, Regression
from densa.network.activations import NAMED_ACTIVATIONS
from densa.network.optimisers import OPTIMISERS
from densa.wording import setting

HEADS: dict[str, type[Head]] = {head.task: head for head in (Classification, Regression)}
PILOTS = 2
CHOICES = {
    "recipe": ("tuned", "plain", "best"),
    "activation": NAMED_ACTIVATIONS,
    "optimizer": tuple(OPTIMISERS),
    "loss": tuple(dict.fromkeys([*Classification.losses, *Regression.losses, *HEAD_OF_LOSS])),
}


@dataclass(frozen=True)
class Recipe:
    """None is left to the recipe, which may go by the table's shape. A model's has none left,
    but for a `patience` of None: such training never stops early. A "best" model's keeps them
    all, as they differ among its members."""

    name: str
    hidden: tuple[int, ...] | None = None
    activation: str | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    patience: int | None = None
    loss: str | None = None
    members: int | None = None

    def with_defaults(self, **defaults: Any) -> Self:
        unset = {field.name for field in fields(self) if getattr(self, field.name) is None}
        return replace(self, **{name: defaults[name] for name in unset & defaults.keys()})


@dataclass(frozen=True)
class MemberSettings:
    """How one network is built and trained. The defaults are those of a textbook network."""

    hidden: tuple[int, ...]
    activation: str
    optimizer: str
    learning_rate: float
    epochs: int
    batch_size: int
    loss: str
    patience: int | None = None
    # The first `PILOTS` members train only so many epochs. So do the others, unless those were
    # still improving at the end.
    pilot_epochs: int | None = None
    # "glorot": uniform weights, and one learning rate. "fan_in": a layer's first weights and its
    # learning rate both go by 1 / sqrt(inputs), and the output layer starts at 0.
    parametrisation: Literal["glorot", "fan_in"] = "glorot"
    # Above 0, the length of each first-layer unit's first weights. Their biases are then spread
    # evenly between plus and minus that, after Nguyen and Widrow.
    first_layer_norm: float = 0.0
    # The embedding's piecewise-linear bins and periodic features for each number. 0: no embedding.
    bins: int = 0
    frequencies: int = 0
    frequency_scale: float = 1.0  # the deviation of the first frequencies
    # In place of an embedding, numbers are decorrelated: see `training/whitening.py`.
    whitened: bool = False
    # The share of the run over which the rate rises, before it decays to 0. None: a constant rate.
    warm_up: float | None = None
    beta_2: float = 0.999
    dropout: float = 0.0
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    # As in `EarlyStopping`.
    weight_averaging: float = 0.0
    tolerance: float = 0.0


@dataclass(frozen=True)
class ThresholdGoal:
    """Catch `min_recall` of the class `positive`, or count a miss as `miss_cost` false alarms.

    With neither, the class is only named, and the likeliest is still predicted.
    """

    positive: Any
    min_recall: float | None = None
    miss_cost: float | None = None


@dataclass(frozen=True)
class Provenance:
    """How a model came about: for `inspect` to say, and for `train --like` to repeat.

    `recipe` is as it was asked for, before the table's shape filled it in. `roles` name the columns
    that gave the group, time, weight or exposure. `structure` is the phrase for what densa found.
    """

    version: str
    rows: int
    recipe: Recipe
    roles: dict[str, str]
    structure: str = ""
    split: str = "auto"
    test_size: float | None = None
    scored_on: str = "validation"  # or "test"
    # Columns that were found to give the time or an entity, by which rows are not independent.
    found_time: str | None = None
    found_id: str | None = None


RECIPE_SETTINGS = tuple(field.name for field in fields(Recipe) if field.name != "name")
USER_SETTINGS = ("recipe", *RECIPE_SETTINGS)
_NETWORK_SETTINGS = ("hidden", "activation", "optimizer", "learning_rate")


def recipe_of(settings: Mapping[str, Any]) -> Recipe:
    """Check a user's settings. Whoever describes a network, and names no recipe, gets just that."""
    check_names(settings)
    given = settings.get
    for name, choices in CHOICES.items():
        if given(name) is not None and given(name) not in choices:
            raise DensaError(f"{name} must be one of {', '.join(choices)}, not {given(name)!r}.")
    # A loss with a head of its own says what to predict, and nothing of the network.
    describes_a_network = given("loss") not in (None, *HEAD_OF_LOSS) or any(
        given(name) is not None for name in _NETWORK_SETTINGS
    )
    return Recipe(
        given("recipe") or ("plain" if describes_a_network else "tuned"),
        _layer_sizes(given("hidden")),
        given("activation"),
        given("optimizer"),
        positive_number("the learning rate", given("learning_rate")),
        whole_number("epochs", given("epochs")),
        whole_number("the batch size", given("batch_size")),
        whole_number("patience", given("patience")),
        given("loss"),
        whole_number("members", given("members"), MAX_MEMBERS),
    )


def threshold_goal(positive: Any, min_recall: Any, miss_cost: Any) -> ThresholdGoal | None:
    """Check a user's settings."""
    names = setting("positive"), setting("min_recall"), setting("miss_cost")
    if positive is None and (min_recall is not None or miss_cost is not None):
        raise DensaError(f"{names[1]} and {names[2]} need {names[0]} to name the class.")
    if min_recall is not None and miss_cost is not None:
        raise DensaError(f"{names[0]} takes only one of {names[1]} and {names[2]}.")
    if (recall := positive_number(names[1], min_recall)) and recall > 1:
        raise DensaError(f"{names[1]} is a share of at most 1, such as 0.98, not {recall:g}.")
    positive_number(names[2], miss_cost)
    return None if positive is None else ThresholdGoal(positive, min_recall, miss_cost)


def check_names(settings: Mapping[str, Any]) -> None:
    if not isinstance(settings, Mapping):
        raise DensaError(f"settings come in a dict, by name, not in a {type(settings).__name__}.")
    for name in settings:
        if name not in USER_SETTINGS:
            raise DensaError(f"{name!r} is not a setting. They are {', '.join(USER_SETTINGS)}.")


def positive_number(name: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise DensaError(f"{name} must be a number above 0, not {value!r}.")
    return None if value is None else float(value)


def whole_number(name: str, value: Any, limit: int = 10**12) -> int | None:
    if value is not None and not (isinstance(value, Integral) and int(value) > 0):
        raise DensaError(f"{name} must be a whole number above 0, not {value!r}.")
    if value is not None and int(value) > limit:
        raise DensaError(f"{name} can be at most {limit:,}, not {value:,}.")
    return None if value is None else int(value)


def _layer_sizes(hidden: Any) -> tuple[int, ...] | None:
    if hidden is None:
        return None
    sizes = hidden if isinstance(hidden, Collection) and not isinstance(hidden, str) else [hidden]
    if len(sizes) >= MAX_LAYERS:
        raise DensaError(f"{len(sizes) + 1:,} layers is past the limit of {MAX_LAYERS:,}.")
    if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise DensaError(f"hidden layer sizes must be whole numbers above 0, not {hidden!r}.")
    return tuple(map(int, sizes))
