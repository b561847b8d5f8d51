"""Times one peer on the workloads that it is asked for, so that a whole run imports the peer only once.

    echo 'mlp 1 1 0' | OMP_NUM_THREADS=1 python workloads.py PEER [--seconds F] [--cpu-time]

A request is a line of NAME WIDTH BATCH ODD. The answer is a line of JSON: the median microseconds of a step (forward,
backward and update) and the losses of the first, second and tenth steps, or null if this peer cannot run the workload.
"""

import argparse
import functools
import json
import statistics
import sys
import time
from collections.abc import Callable

from model import Scale, Step
from models import WORKLOADS

WARM_UP_STEPS, MOST_STEPS = 10, 300  # later, on a memorised batch, subnormal numbers would distort the time


@functools.lru_cache(maxsize=1)
def ways_to_train(peer: str, name: str, by: Scale) -> list[Callable[[], Step]]:
    workload = WORKLOADS[name]
    if peer == "jax":
        import on_jax

        return [on_jax.prepare(workload, by)]
    import on_torch

    if peer == "torch-compile":  # which chooses a layout itself
        return [on_torch.prepare(workload, by, False, True)] if workload.compiles else []
    return [on_torch.prepare(workload, by, last, False) for last in ((False, True) if workload.images else (False,))]


def measure(step: Step, seconds: float, clock: Callable[[], float]) -> dict[str, float]:
    losses = [step() for _ in range(WARM_UP_STEPS)]
    times: list[float] = []
    while sum(times) < seconds and len(times) < MOST_STEPS:
        start = clock()
        step()
        times.append(clock() - start)
    return {"us": round(1e6 * statistics.median(times), 1), **{f"loss{i}": losses[i - 1] for i in (1, 2, 10)}}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("peer", choices=["torch", "torch-compile", "jax"])
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--cpu-time", action="store_true")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    for request in sys.stdin:
        name, width, batch, odd = request.split()
        ways = ways_to_train(args.peer, name, Scale(float(width), int(batch), int(odd)))
        results = [measure(start(), args.seconds, clock) for start in ways]
        print(json.dumps(min(results, key=lambda result: result["us"], default=None)), flush=True)


if __name__ == "__main__":
    main()
