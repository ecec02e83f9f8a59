"""Many trainings: folds, sweeps, comparisons and pruning, on every core or on a cluster."""
