"""Times tapegrad beside its peers and prints a Markdown table. bench/run builds what this needs, and calls it."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

# The least ratio to the fastest peer that each should reach, at its own size.
WORKLOADS = {"tiny": 10, "mlp": 1.4, "cnn": 2.5, "lstm": 1.5, "gpt": 1.5, "chain": 1, "scalar": 3}
PEERS = {"torch": "PyTorch", "jax": "JAX", "adolc": "ADOL-C"}
LOSS_TOLERANCE = 1e-4
CORES = sorted(os.sched_getaffinity(0))
Result = dict[str, float]


def commands(args: argparse.Namespace, name: str) -> dict[str, list[str]]:
    sizes = [f"--width={args.width}", f"--batch={args.batch}", f"--odd={int(args.odd)}"]
    ours = {"tapegrad": [args.tapegrad, *sizes, name]}
    if name == "scalar":
        return ours | {"adolc": [args.adolc, str(int(10000 * args.width) * args.batch + args.odd)]}
    script = str(Path(__file__).parent / "peers" / "workloads.py")
    return ours | {peer: [sys.executable, script, peer, str(args.threads), name, *sizes] for peer in ("torch", "jax")}


def run(command: list[str], threads: int) -> Result:
    # With these, malloc keeps its memory between steps, which is the peers' best case. Without the last, it would unmap
    # other threads' arenas, and JAX would take four times as long over `chain` on two.
    settings = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_ARENA_MAX": "1"}
    environment = os.environ | settings | {"OMP_NUM_THREADS": str(threads)}
    os.sched_setaffinity(0, CORES[:threads])
    result: Result = json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)
    return result


def check_losses(name: str, results: dict[str, Result]) -> None:
    for peer, result in results.items():
        for key in ("loss1", "loss10"):
            ours = results["tapegrad"][key]
            if not math.isclose(ours, result[key], rel_tol=LOSS_TOLERANCE):
                sys.exit(f"{name}: our {key} is {ours}, but {peer}'s is {result[key]}")


def target(args: argparse.Namespace, name: str, ratio: float) -> str:
    least = 5 if name == "tiny" and args.threads > 1 else WORKLOADS[name]
    if (args.width, args.batch, args.odd) != (1, 1, False):
        least = 1
    return f"{least}×" if ratio >= least else f"{least}×, missed"


def table_row(args: argparse.Namespace, name: str) -> list[str]:
    rounds = []
    for _ in range(args.rounds):
        rounds.append({peer: run(command, args.threads) for peer, command in commands(args, name).items()})
        check_losses(name, rounds[-1])
    times = {peer: statistics.median(results[peer]["us"] for results in rounds) for peer in rounds[0]}
    ours, last = times.pop("tapegrad"), rounds[-1]["tapegrad"]
    ratio = min(times.values()) / ours
    return [
        name,
        f"{ours:,.1f}" if ours < 100 else f"{ours:,.0f}",
        *(f"{times[peer]:,.0f}" if peer in times else "" for peer in PEERS),
        f"{ratio:.2f}×",
        target(args, name, ratio),
        f"{last['loss1']:.6g}, {last['loss10']:.6g}",
        f"{last['peak_mb']:.0f}",
    ]


def scaling_row(args: argparse.Namespace, name: str) -> list[str]:
    """Each ratio is between neighbouring runs, so that a slow spell of the machine falls on both."""
    plain = commands(args, name)["tapegrad"]
    tenfold = commands(argparse.Namespace(**vars(args) | {"batch": 10 * args.batch}), name)["tapegrad"]
    ratios = []
    for _ in range(args.rounds):
        two, one, large = run(plain, 2), run(plain, 1), run(tenfold, 1)
        ratios.append((two["us"] / one["us"], large["us"] / one["us"], large["peak_mb"] / one["peak_mb"]))
    return [name, *(f"{statistics.median(column):.2f}×" for column in zip(*ratios, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description="Microseconds a step, beside the peers.")
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}; default all")
    parser.add_argument("--threads", type=int, default=1, help="threads and cores for every side (default 1)")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes (default 3)")
    parser.add_argument("--width", type=float, default=1, help="multiplies each model's width")
    parser.add_argument("--batch", type=int, default=1, help="multiplies each batch, or the length of the tape")
    parser.add_argument("--odd", action="store_true", help="adds 1 to most sizes")
    parser.add_argument("--scaling", action="store_true", help="tapegrad against itself: two threads, ten batches")
    parser.add_argument("--tapegrad", help=argparse.SUPPRESS)
    parser.add_argument("--adolc", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.names) - set(WORKLOADS):
        parser.error(f"no workload is called {unknown.pop()}")
    if args.scaling and (args.threads != 1 or len(CORES) < 2):
        parser.error("--scaling chooses its own threads, and needs two cores")
    if not 1 <= args.threads <= len(CORES) or args.rounds < 1:
        parser.error(f"--threads is from 1 to {len(CORES)} here, and --rounds at least 1")
    header = ["workload", "tapegrad", *PEERS.values(), "ratio", "target", "losses 1, 10", "peak MB"]
    if args.scaling:
        header = ["workload", "time on two threads", "time at ten times the batch", "memory at ten times the batch"]
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for name in args.names or WORKLOADS:
        print("| " + " | ".join((scaling_row if args.scaling else table_row)(args, name)) + " |", flush=True)


if __name__ == "__main__":
    main()
