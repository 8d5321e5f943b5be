"""The settings of the `plain` and `tuned` recipes, and which of the two a user means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

from densa.errors import DensaError
from densa.limits import MAX_LAYERS, MAX_MEMBERS
from densa.network.activations import HIDDEN_ACTIVATIONS

CHOICES = {
    "recipe": ("tuned", "plain"),
    "activation": HIDDEN_ACTIVATIONS,
    "optimizer": ("sgd", "momentum", "nesterov", "adam"),
    "loss": ("log", "squared"),
}


@dataclass(frozen=True)
class Recipe:
    """None is left to the recipe, which may go by the table's shape. A model's has none left,
    but for a `patience` of None: such training never stops early."""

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

    def with_defaults(self, **defaults: Any) -> Any:
        unset = {field.name for field in fields(self) if getattr(self, field.name) is None}
        return replace(self, **{name: defaults[name] for name in unset & defaults.keys()})


RECIPE_SETTINGS = tuple(field.name for field in fields(Recipe) if field.name != "name")


def choose_recipe(
    name: str | None = None,
    *,
    hidden: int | Sequence[int] | None = None,
    activation: str | None = None,
    optimizer: str | None = None,
    learning_rate: float | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    patience: int | None = None,
    loss: str | None = None,
    members: int | None = None,
) -> Recipe:
    """Check a user's settings. Whoever describes a network, and names no recipe, gets just that."""
    named = {"recipe": name, "activation": activation, "optimizer": optimizer, "loss": loss}
    for setting, value in named.items():
        if value is not None and value not in CHOICES[setting]:
            choices = ", ".join(CHOICES[setting])
            raise DensaError(f"{setting} must be one of {choices}, not {value!r}.")
    described = any(v is not None for v in (hidden, activation, optimizer, learning_rate, loss))
    return Recipe(
        name or ("plain" if described else "tuned"),
        _layer_sizes(hidden),
        activation,
        optimizer,
        positive_number("the learning rate", learning_rate),
        _count("epochs", epochs),
        _count("the batch size", batch_size),
        _count("patience", patience),
        loss,
        _count("members", members, MAX_MEMBERS),
    )


def positive_number(name: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise DensaError(f"{name} must be a number above 0, not {value!r}.")
    return None if value is None else float(value)


def _count(name: str, value: Any, limit: int = 10**12) -> int | None:
    if value is not None and not (isinstance(value, Integral) and int(value) > 0):
        raise DensaError(f"{name} must be a whole number above 0, not {value!r}.")
    if value is not None and int(value) > limit:
        raise DensaError(f"{name} can be at most {limit:,}, not {value:,}.")
    return None if value is None else int(value)


def _layer_sizes(hidden: Any) -> tuple[int, ...] | None:
    if hidden is None:
        return None
    sizes = (
        tuple(hidden) if hasattr(hidden, "__len__") and not isinstance(hidden, str) else (hidden,)
    )
    if len(sizes) >= MAX_LAYERS:
        raise DensaError(f"{len(sizes) + 1:,} layers is past the limit of {MAX_LAYERS:,}.")
    if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise DensaError(f"hidden layer sizes must be whole numbers above 0, not {hidden!r}.")
    return tuple(map(int, sizes))
