"""The recipes that `sepsi train` offers."""

from sepsi.training.recipes import variability
from sepsi.training.recipes.can_sofa import CAN_SOFA_MODEL
from sepsi.training.recipes.paper import SEPSI
from sepsi.training.recipes.plus import SEPSI_PLUS

RECIPES = {recipe.name: recipe for recipe in (SEPSI_PLUS, SEPSI, CAN_SOFA_MODEL)}
STUDIES = {variability.NAME: variability.studied}  # each works out its recipe from the data
