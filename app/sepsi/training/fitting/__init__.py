"""From a recipe and a cohort to a model folder."""
