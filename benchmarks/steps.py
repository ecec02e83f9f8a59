"""Times a training step in fleetnet and in its peers, side by side, and checks that all learn.

Each peer runs in two processes, one held to a single core and one with all of them, and keeps its
better time. fleetnet runs with its defaults, and again with `precision="int16"`. Rounds are
interleaved, and compiling is left out.
"""

import argparse
import multiprocessing
import os
import secrets
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean

from benchmarks.interleave import print_row

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
}
OWN = "fleetnet", "int16"
TOLERANCE = 0.05
"""How far scores may differ after two short epochs in different orders."""
_worker = {}


def _hold_to(cores):
    """Runs before any library is imported, so that each sizes its thread pool to match."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def _start(library, case, cores):
    from benchmarks.peers import TRAINERS

    getattr(_worker.pop("trainer", None), "close", int)()
    training, _worker["held_out"] = case.rows()
    _worker["trainer"] = TRAINERS[library](case, case.network().weights, *training, cores)
    _worker["trainer"].epoch()


def _time_epoch():
    began = time.perf_counter()
    _worker["trainer"].epoch()
    return time.perf_counter() - began


def _score(case):
    """Accuracy, or R² for regression."""
    X, y = _worker["held_out"]
    outputs = _worker["trainer"].outputs(X)
    if case.classes:
        return float((outputs.argmax(axis=1) == y).mean())
    return float(1 - ((outputs.ravel() - y) ** 2).mean() / y.var())


def measure(case, workers, rounds):
    """Each library's best microseconds for a step, and its score after two epochs."""
    times, scores = {}, {}

    def time_round(contenders):
        for contender in contenders:
            time.sleep(0.05)  # lets the last contender's threads stop spinning
            step = workers[contender].submit(_time_epoch).result() / case.steps * 1e6
            times[contender] = min(step, times.get(contender, step))

    for (library, cores), worker in workers.items():
        try:
            worker.submit(_start, library, case, cores).result()
        except NotImplementedError:
            continue
        time_round([(library, cores)])
        scores[library] = worker.submit(_score, case).result()
    for _ in range(rounds - 1):  # a contender that is far behind is not timed again
        bar = 2 * min(step for (library, _), step in times.items() if library not in OWN)
        time_round([key for key, step in times.items() if step < bar or key[0] in OWN])
    return {name: min(x for key, x in times.items() if key[0] == name) for name in scores}, scores


def peak_rate():
    """Multiply-adds a second: the best of NumPy's BLAS on large matrices, on every core."""
    import timeit

    import numpy as np

    square = np.ones((1536, 1536), np.float32)
    return 1536**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=10))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="six", choices=["six", "further", "random"])
    parser.add_argument("--only", nargs="+", help="the names of some cases")
    parser.add_argument("--peers", nargs="+", default=["JAX", "PyTorch", "scikit-learn"])
    parser.add_argument("--compile", action="store_true", help="add torch.compile as a peer")
    parser.add_argument("--avx2", action="store_true", help="hold every library to AVX2")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--count", type=int, default=12, help="how many random shapes")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--fashion-mnist", default="fashion-mnist", help="a folder that holds it")
    options = parser.parse_args()
    os.environ.update(AVX2 if options.avx2 else {})

    from benchmarks import cases
    from fleetnet.threads import available_cores

    chosen = {
        "six": cases.SIX,
        "further": cases.further_cases(options.fashion_mnist),
        "random": cases.random_cases(options.count, options.seed),
    }[options.set]
    cores, peers = available_cores(), options.peers + ["torch.compile"] * options.compile
    contenders = [(own, cores) for own in OWN] + [(peer, n) for peer in peers for n in {1, cores}]
    spawn = multiprocessing.get_context("spawn")
    workers = {key: ProcessPoolExecutor(1, spawn, _hold_to, key[1:]) for key in contenders}

    peak, ratios, agree = peak_rate(), [], True
    print(f"Microseconds for a step, on {cores} cores; the peak is {2e-9 * peak:.0f} GFLOP/s.")
    print(f"Shapes come from the seed {options.seed}.\n" if options.set == "random" else "")
    columns = ["Case", *OWN, *peers, "Ratios", "Of peak", "Scores", "Peers' scores"]
    print_row(*columns, heading=True)
    for case in chosen:
        if options.only and case.name not in options.only:
            continue
        times, scores = measure(case, workers, options.rounds)
        own_times, own_scores = ([each.pop(own) for own in OWN] for each in (times, scores))
        low, high = min(scores.values()), max(scores.values())
        ratios.append([min(times.values()) / own for own in own_times])
        agree &= all(low - TOLERANCE <= score <= high + TOLERANCE for score in own_scores)
        steps = *own_times, *map(times.get, peers)
        print_row(
            case.name,
            *(f"{x:,.{int(x < 100)}f}" if x else "" for x in steps),
            ", ".join(f"{ratio:.2f}" for ratio in ratios[-1]),
            ", ".join(f"{case.multiply_adds() / own * 1e6 / peak:.0%}" for own in own_times),
            ", ".join(f"{score:.3f}" for score in own_scores),
            f"{low:.3f} to {high:.3f}",
        )
    print()
    for own, column in zip(OWN, zip(*ratios, strict=True), strict=True):
        print(f"{own}: geometric mean {geometric_mean(column):.2f}x, least {min(column):.2f}x.")
    sys.exit(0 if agree else "fleetnet's score differs from its peers' in some case.")


if __name__ == "__main__":
    main()
