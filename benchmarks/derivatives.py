"""Times a training step with a layer's hand-written backward pass, and with the derived one."""

import argparse
from dataclasses import replace

import fleetnet as fn
from benchmarks import cases
from benchmarks.interleave import best_seconds, print_row
from benchmarks.peers import Fleetnet
from fleetnet.methods.layer_arrays import with_derived_backward
from fleetnet.threads import available_cores


def started(case, kind, passes):
    """A training whose steps were planned while the class had those two passes."""
    own = kind.forward, kind.backward
    kind.forward, kind.backward = passes
    trainer = Fleetnet(case, case.network().weights, *case.rows()[0], available_cores())
    trainer.epoch()
    kind.forward, kind.backward = own
    return trainer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="the names of some cases")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    further = {case.name: case for case in cases.further_cases("")}
    filters = (fn.Conv2D(16, 3, padding=1), fn.BatchNorm("relu"), fn.MaxPool()) * 2
    images = replace(further["lenet"], name="batch norm, images", front=filters, steps=20)
    chosen = dict.fromkeys(cases.SIX, fn.Dense)
    chosen |= dict.fromkeys([further["batch norm"], images], fn.BatchNorm)
    print_row("Case", "Layer", "By hand, µs", "Derived, µs", "Ratio", heading=True)
    for case, kind in chosen.items():
        if options.only and case.name not in options.only:
            continue
        both = (kind.forward, kind.backward), with_derived_backward(kind.forward)
        trainers = [started(case, kind, passes) for passes in both]
        seconds = best_seconds({x: x.epoch for x in trainers}, options.rounds).values()
        hand, derived = (1e6 * x / case.steps for x in seconds)
        print_row(
            case.name, kind.__name__, f"{hand:.1f}", f"{derived:.1f}", f"{derived / hand:.2f}"
        )
        for trainer in trainers:
            trainer.close()


if __name__ == "__main__":
    main()
