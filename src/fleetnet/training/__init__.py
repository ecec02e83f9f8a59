"""From a recipe and data to a model: the objective, the solvers and the epoch loop."""
