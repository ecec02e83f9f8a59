"""How good a model is: metrics with their intervals, and the importance of columns."""
