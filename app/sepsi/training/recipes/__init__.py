"""The recipes that `sepsi train` offers."""

from sepsi.training.recipes.paper import SEPSI

RECIPES = {recipe.name: recipe for recipe in (SEPSI,)}
