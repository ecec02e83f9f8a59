"""Times rivals in turn, so that a busy moment on the machine favours none of them."""

import time


def best_seconds(rivals, rounds, calls=1):
    """The least time that one call of each function took, as a mean over `calls` calls."""
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(rounds):
        for name, function in rivals.items():
            time.sleep(0.15)  # lets the last rival's threads stop spinning
            began = time.perf_counter()
            for _ in range(calls):
                function()
            best[name] = min(best[name], (time.perf_counter() - began) / calls)
    return best


def print_row(*cells, heading=False):
    print("|", " | ".join(cells), "|", flush=True)
    if heading:
        print("|---" * len(cells) + "|")
