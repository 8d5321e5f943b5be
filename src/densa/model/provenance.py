"""How a model came about: for `inspect` to say, and for `train --like` to repeat."""

from dataclasses import dataclass

from densa.model.recipe import Recipe


@dataclass(frozen=True)
class Provenance:
    """`recipe` is as it was asked for, before the table's shape filled it in.

    `roles` name the columns that gave the group, time, weight or exposure. `structure` is the
    phrase for what densa found. `scored_on` says whether the model's scores are of a test.
    """

    version: str
    rows: int
    recipe: Recipe
    roles: dict[str, str]
    structure: str = ""
    split: str = "auto"
    test_size: float | None = None
    scored_on: str = "validation"
    # Columns that were found to give the time or an entity, by which rows are not independent.
    found_time: str | None = None
    found_id: str | None = None
