"""One short file for each paper. To make a recipe known to the commands, add it to registry.py."""

from pkgutil import resolve_name

from irisfast.errors import InputError
from irisfast.training.engine.recipe import Recipe
from irisfast.training.recipes.registry import RECIPE_CLASSES

RECIPES: dict[str, type[Recipe]] = {
    name: resolve_name(f"{__name__}.{location}") for name, location in RECIPE_CLASSES.items()
}


def find_recipe(name: str) -> type[Recipe]:
    if name not in RECIPES:
        raise InputError(f"there is no recipe {name!r}: choose {', '.join(RECIPES)}")
    return RECIPES[name]
