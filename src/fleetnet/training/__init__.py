"""From a recipe and arrays to a model: plans, the epoch loop, the model and its file."""
