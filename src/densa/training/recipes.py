"""The recipes: from a user's settings to each member's, and how they are trained.

docs/reference/recipes.md says what each ingredient is worth.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from densa.encoding.numbers import Scaling
from densa.findings import Finding, Remedy, tell
from densa.model.recipe import PILOTS, MemberSettings, Recipe, recipe_of
from densa.training.encoded import EncodedData
from densa.training.ensemble import EnsembleTrainer, Trained
from densa.training.members import overridden
from densa.training.partners import train_with_partners

_PLAIN_RATES = {"adam": 0.001, "sgd": 0.1, "momentum": 0.01, "nesterov": 0.01}
_PATIENCE_EPOCHS, _PATIENCE_STEPS = 10, 300
_PLAIN_EPOCHS, _LEAST_STEPS = 200, 2_000
# A small tanh or sigmoid network on few inputs starts out linear, and the best straight line is a
# saddle point of its loss. So its units start curved and apart, and it gets more and longer steps.
_SMALL_INPUTS, _SMALL_WIDTH = 10, 100
_SMALL_NORMS = {"tanh": 2.5, "sigmoid": 5.0}
_SMALL_RATES, _SMALL_STEPS_FACTOR = _PLAIN_RATES | {"adam": 0.01}, 3

_TUNED_RATES = {"adam": 0.15, "sgd": 1.0, "momentum": 0.1, "nesterov": 0.1}
_ROWS_FOR_FULL_RATE = 1_000
_WIDTH, _WIDTH_FOR_MANY_CLASSES, _MANY_CLASSES = 64, 128, 10
_EPOCHS, _PILOT_SHARE = 90, 1 / 3
# By output activation. Smoothing stays a small part of the rarest class's share of the rows.
_LABEL_SMOOTHING, _OF_RAREST_CLASS = {"sigmoid": 0.01, "softmax": 0.003}, 0.03
# Members take turns at two embeddings: (rows per bin, most bins, periodic features).
_EMBEDDINGS, _FEWEST_BINS = ((40, 128, 8), (100, 64, 0)), 16


class RecipeDefinition(NamedTuple):
    scaling: Scaling
    # Whether probabilities are calibrated, and amounts kept within the training range.
    post_processed: bool
    member_count: Callable[[int], int]  # from the number of rows
    member_settings: Callable[[Recipe, EncodedData], list[MemberSettings]]
    # It is given a trainer of the members that `member_settings` describes.
    train: Callable[[EnsembleTrainer, Recipe], Trained]
    time_limit: float | None = None  # unless the user gives one
    # Whether `train` tries other settings too, so that the model's recipe leaves them open.
    varies_settings: bool = False


def chosen_recipe(settings: Mapping[str, Any]) -> tuple[Recipe, list[Finding]]:
    """With a note if the settings choose plain without naming it.

    Whoever gives the layers expects just that network, so the note is then only returned.
    """
    recipe = recipe_of(settings)
    if settings.get("recipe") is not None or recipe.name != "plain":
        return recipe, []
    finding = Finding(
        "plain_recipe",
        "note",
        'the recipe is "plain", a textbook network, since its layers, activation, optimizer, '
        "learning rate or loss was given.",
        remedy=Remedy("recipe", "tuned", "change the default's networks instead"),
    )
    if recipe.hidden is None:
        tell(finding)
    return recipe, [finding]


def _plain(recipe: Recipe, encoded: EncodedData) -> list[MemberSettings]:
    """A textbook network at a constant rate, stopped early."""
    batch_size = recipe.batch_size or (32 if encoded.member_rows < 20_000 else 128)
    steps_per_epoch = math.ceil(encoded.member_rows / batch_size)
    hidden = (100,) if recipe.hidden is None else recipe.hidden
    is_small = (
        recipe.activation in _SMALL_NORMS
        and encoded.rows.columns + encoded.encoder.indicators <= _SMALL_INPUTS
        and 0 < max(hidden, default=0) <= _SMALL_WIDTH
    )
    rates, factor = (_SMALL_RATES, _SMALL_STEPS_FACTOR) if is_small else (_PLAIN_RATES, 1)
    defaults = MemberSettings(
        hidden=hidden,
        activation="relu",
        optimizer="adam",
        learning_rate=rates[recipe.optimizer or "adam"],
        epochs=max(_PLAIN_EPOCHS, factor * _LEAST_STEPS // steps_per_epoch),
        batch_size=batch_size,
        loss=encoded.head.losses[0],
        patience=max(_PATIENCE_EPOCHS, factor * _PATIENCE_STEPS // steps_per_epoch),
        first_layer_norm=_SMALL_NORMS[str(recipe.activation)] if is_small else 0.0,
    )
    return [overridden(defaults, recipe)] * len(encoded.splits)


def _tuned(recipe: Recipe, encoded: EncodedData) -> list[MemberSettings]:
    """Small networks that embed their numbers, on a schedule."""
    head, rows, count = encoded.head, encoded.member_rows, len(encoded.splits)
    rarest = head.rarest_share(encoded.targets_at(np.arange(encoded.rows.count))[0])
    share_of_rate = 1 if rows >= _ROWS_FOR_FULL_RATE else 0.5
    epochs = int(np.clip(_EPOCHS * (1600 / rows) ** 0.3, 9, 180))
    # Epochs that the user chose are all run. A model's own recipe names the default.
    has_pilots = count > PILOTS and recipe.epochs in (None, epochs)
    common = MemberSettings(
        hidden=(_WIDTH if head.units < _MANY_CLASSES else _WIDTH_FOR_MANY_CLASSES,) * 2,
        activation="silu",
        optimizer="adam",
        learning_rate=_TUNED_RATES[recipe.optimizer or "adam"] * share_of_rate,
        epochs=epochs,
        pilot_epochs=round(epochs * _PILOT_SHARE) if has_pilots else None,
        batch_size=int(np.clip(2 ** round(math.log2(rows / 48)), 32, 256)),
        loss=head.losses[0],
        parametrisation="fan_in",
        warm_up=0.1,
        beta_2=0.95,
        weight_decay=0.02,
        label_smoothing=min(_LABEL_SMOOTHING.get(head.activation, 0.0), _OF_RAREST_CLASS * rarest),
        weight_averaging=0.07,
        tolerance=0.25,
    )
    kinds = [
        replace(common, bins=min(max(rows // per_bin, _FEWEST_BINS), most), frequencies=periodic)
        for per_bin, most, periodic in _EMBEDDINGS
    ]
    return [overridden(kinds[number % len(kinds)], recipe) for number in range(count)]


def _search(trainer: EnsembleTrainer, recipe: Recipe) -> Trained:
    # Imported late: it loads the model file's libraries, which a fit does not need.
    from densa.training.portfolio import PortfolioTrainer

    return PortfolioTrainer(trainer, recipe).run()


RECIPES = {
    "plain": RecipeDefinition(
        "standard", False, lambda rows: 1, _plain, lambda own, _: Trained(own, own.run())
    ),
    # Members differ most on a small table, and cost least.
    "tuned": RecipeDefinition(
        "robust", True, lambda rows: 10 if rows < 50_000 else 6, _tuned, train_with_partners
    ),
}
RECIPES["best"] = RECIPES["tuned"]._replace(train=_search, time_limit=60.0, varies_settings=True)
