from dataclasses import replace

from densa.model.recipe import recipe_of


def test_describing_a_network_selects_the_plain_recipe():
    assert recipe_of({}).name == recipe_of({"epochs": 3, "members": 2}).name == "tuned"
    assert recipe_of({"hidden": 15}) == replace(recipe_of({"recipe": "plain"}), hidden=(15,))
    assert recipe_of({"recipe": "tuned", "hidden": 15}).name == "tuned"
