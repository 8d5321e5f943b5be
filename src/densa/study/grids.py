"""From the choices for each setting to the recipes that a search tries."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from numbers import Integral
from typing import Any

from densa.errors import DensaError
from densa.model.recipe import RECIPE_SETTINGS, Recipe, choose_recipe
from densa.wording import counted, warn

MAX_TRIALS = 10_000
SETTINGS = ("recipe", *RECIPE_SETTINGS)

_USUAL_LAYERS = [(8,), (32,), (128,), (32, 32), (128, 128)]
_USUAL_RATES = {
    "adam": [0.0003, 0.001, 0.003, 0.01],
    "sgd": [0.01, 0.03, 0.1, 0.3],
    "momentum": [0.001, 0.003, 0.01, 0.03],
    "nesterov": [0.001, 0.003, 0.01, 0.03],
}


def recipe_of(settings: Mapping[str, Any]) -> Recipe:
    _check_names(settings)
    named = dict(settings)
    return choose_recipe(named.pop("recipe", None), **named)


def recipes_of(grid: Mapping[str, Any], trials: int | None, seed: int) -> list[Recipe]:
    """Every combination of the choices, or `trials` of them at random."""
    _check_names(grid)
    choices = {name: _choices(name, given) for name, given in grid.items()}
    if all(len(own) == 1 for own in choices.values()):
        choices = _usual_choices(_combination(choices, 0)) | choices
    count = math.prod(map(len, choices.values()))
    if trials is not None and not (isinstance(trials, Integral) and trials > 0):
        raise DensaError(f"trials must be a whole number above 0, not {trials!r}.")
    if min(count, trials or count) > MAX_TRIALS:
        raise DensaError(
            f"{min(count, trials or count):,} trials is past the limit of {MAX_TRIALS:,}. "
            "Draw fewer at random with --trials."
        )
    if trials is not None and trials > count:
        warn(f"the grid has only {counted(count, 'combination')}; each is tried once.")
    numbers = sorted(random.Random(seed).sample(range(count), min(count, trials or count)))
    return [recipe_of(_combination(choices, number)) for number in numbers]


def axes_of(recipes: Sequence[Recipe]) -> tuple[str, ...]:
    """The fields in which the recipes differ."""
    names = [field.name for field in fields(Recipe)]
    return tuple(name for name in names if len({getattr(r, name) for r in recipes}) > 1)


def _check_names(settings: Mapping[str, Any]) -> None:
    if not isinstance(settings, Mapping):
        raise DensaError(f"settings come in a dict, by name, not in a {type(settings).__name__}.")
    for name in settings:
        if name not in SETTINGS:
            raise DensaError(f"{name!r} is not a setting. They are {', '.join(SETTINGS)}.")


def _choices(name: str, given: Any) -> list[Any]:
    """The distinct choices, each checked. As layers, (16, 8) is one choice and [16, 8] is two."""
    one_network = name == "hidden" and type(given) is tuple
    one_network = one_network and all(isinstance(size, Integral) for size in given)
    if one_network or isinstance(given, str) or not isinstance(given, Iterable):
        given = [given]
    distinct = {(recipe_of({name: choice}), choice is None): choice for choice in given}
    if not distinct:
        raise DensaError(f"the grid has no choices for {name}. Give some, or leave it out.")
    return list(distinct.values())


def _usual_choices(fixed: Mapping[str, Any]) -> dict[str, list[Any]]:
    """What to vary if the user varies nothing. The rates are those of `plain`."""
    if fixed.get("recipe") == "tuned":
        return {"hidden": _USUAL_LAYERS}
    rates = _USUAL_RATES[fixed.get("optimizer") or "adam"]
    return {"hidden": _USUAL_LAYERS, "learning_rate": rates}


def _combination(choices: Mapping[str, list[Any]], number: int) -> dict[str, Any]:
    """Combinations count up like digits, so a large grid is never spelt out."""
    settings = {}
    for name, own in reversed(list(choices.items())):
        number, digit = divmod(number, len(own))
        settings[name] = own[digit]
    return settings
