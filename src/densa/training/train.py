"""The second stage of a fit: settle the members' settings, and run the recipe's trainer."""

from collections.abc import Sequence

from densa.engine.learner import compile_for
from densa.engine.threads import cores_for
from densa.io.checkpoints import Checkpoint
from densa.model.recipe import MemberSettings, Recipe
from densa.network.checks import check_sizes
from densa.training.diagnostics import check_encoding
from densa.training.encoded import EncodedData
from densa.training.ensemble import EnsembleTrainer, OnProgress, Trained
from densa.training.members import layer_sizes
from densa.training.recipes import RECIPES


def train(
    encoded: EncodedData,
    recipe: Recipe,
    time_limit: float | None,
    n_jobs: int | None,
    on_progress: OnProgress | None,
    checkpoint: Checkpoint | None,
) -> Trained:
    """The time limit counts the encoding, but no compiling."""
    definition, settings = RECIPES[recipe.name], member_settings(encoded, recipe, n_jobs)
    time_limit = time_limit or definition.time_limit
    check_encoding(encoded, definition.scaling, time_limit)
    compile_for(encoded.rows.dtype)
    cores = cores_for(n_jobs)
    trainer = EnsembleTrainer(encoded, settings, cores, time_limit, on_progress, checkpoint)
    trainer.began -= encoded.seconds
    return definition.train(trainer, recipe)


def member_settings(
    encoded: EncodedData, recipe: Recipe, n_jobs: int | None
) -> list[MemberSettings]:
    """Networks that are too large for the memory are refused."""
    settings = RECIPES[recipe.name].member_settings(recipe, encoded)
    in_memory = min(cores_for(n_jobs), len(settings)) + len(settings) // 8
    for distinct in set(settings):
        check_sizes(layer_sizes(distinct, encoded), in_memory)
    return settings


def resolved(recipe: Recipe, settings: Sequence[MemberSettings]) -> Recipe:
    """The recipe as the model keeps it."""
    if RECIPES[recipe.name].varies_settings:
        return recipe
    return recipe.with_defaults(**vars(settings[0]), members=len(settings))
