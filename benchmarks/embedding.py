"""The share of a training step that `Embedding` takes, in a network for tables.

One step's plan is timed whole, then without the lookup and its gradient, and then also without
the optimiser's update of the embedding's weights.
"""

import argparse
from copy import copy
from functools import partial
from unittest import mock

import numpy as np

import fleetnet as fn
from benchmarks.interleave import best_seconds, print_row
from fleetnet.engine import batches, build
from fleetnet.engine.operations import Lookup, LookupTableGradient
from fleetnet.threads import available_cores

STEPS = 100
CASES = {"60 numbers": (0,) * 60, "9 categories of 2,000 values": (2000,) * 9}


def step_plan(categories, batch_size):
    random, rows, hidden = np.random.default_rng(0), STEPS * batch_size, fn.Dense(128, "silu")
    columns = [random.integers(n, size=rows) if n else random.normal(size=rows) for n in categories]
    layers = [hidden, fn.Dropout(0.1), hidden, fn.Dropout(0.1), hidden, fn.Output()]
    recipe = fn.Recipe(
        [fn.Embedding(categories=categories), *layers],
        optimizer=fn.AdamW(0.005, beta2=0.95, weight_decay=0.1),
        batch_size=batch_size,
        epochs=1,
    )
    with mock.patch.object(batches, "build", wraps=build) as builds:
        fn.train(recipe, np.column_stack(columns), np.sin(columns[0]))
    return builds.call_args_list[0].args[0]


def without(plan, is_left_out):
    """The other operations, all of which still run."""
    rest = copy(plan)
    rest.operations = [op for op in plan.operations if not is_left_out(op)]
    rest.keep(*(op.vectors for op in plan.operations if isinstance(op, LookupTableGradient)))
    return rest


def measure(categories, batch_size, threads):
    whole = step_plan(categories, batch_size)
    table = next(op.table for op in whole.operations if isinstance(op, Lookup))
    no_lookup = without(whole, lambda op: isinstance(op, Lookup | LookupTableGradient))
    no_update = without(no_lookup, lambda op: any(x is table for x in op.writes))
    plans = dict(enumerate([whole, no_lookup, no_update]))
    runs = {i: partial(build(p, threads=threads).run, 0, STEPS) for i, p in plans.items()}
    return [seconds / STEPS for seconds in best_seconds(runs, rounds=5).values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--threads", type=int, default=available_cores())
    options = parser.parse_args()
    print_row("Columns", "Microseconds for a step", "Embedding", "With its update", heading=True)
    for name, categories in CASES.items():
        step, *rests = measure(categories, options.batch_size, options.threads)
        print_row(name, f"{step * 1e6:,.0f}", *(f"{1 - rest / step:.0%}" for rest in rests))


if __name__ == "__main__":
    main()
