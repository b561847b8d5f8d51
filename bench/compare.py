"""Times tapegrad beside its peers and prints Markdown tables. bench/run builds what this needs, and calls it."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# The least ratio to the fastest peer that each should reach, at its own size.
TARGETS = {
    **{"tiny": 10, "mlp": 1.4, "cnn": 2.5, "lstm": 1.5, "gpt": 1.5, "chain": 0.7},
    **{"dscnn": 1.6, "resnet": 1.25, "anomaly": 1.35, "llama": 1.45, "wavenet": 2.2},
    **{"pinn": 1.3, "mixture": 0.9, "factor": 4, "spring": 0.4, "scalar": 2, "scalar_functions": 1.5},
}
PROGRAM_TARGETS = {
    **{"tiny": 30, "mlp": 1.6, "cnn": 3.5, "lstm": 1.8, "gpt": 1.7, "chain": 2},
    **{"dscnn": 2, "resnet": 1.35, "anomaly": 1.45, "llama": 1.55, "wavenet": 3},
    **{"pinn": 1.7, "mixture": 1.5, "factor": 5, "spring": 1.3},
}
PEERS = {"torch": "PyTorch", "torch-compile": "torch.compile", "jax": "JAX", "adolc": "ADOL-C"}
LOSS_TOLERANCE = 1e-4
# Under batch norm, relu and Adam, rounding grows quickly: moving the first weights of `anomaly` by one ulp moves
# PyTorch's own tenth loss by 5e-4. The second loss, which depends on every gradient, is held to the usual tolerance.
CHAOTIC, CHAOTIC_TENTH_TOLERANCE = ("dscnn", "resnet", "anomaly"), 2e-3
CORES = sorted(os.sched_getaffinity(0))
# With these, malloc keeps its memory between steps, which is the peers' best case. Without the last, it would unmap
# other threads' arenas, and JAX would take four times as long over `chain` on two.
MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_ARENA_MAX": "1"}
Result = dict[str, float]


class Size(NamedTuple):
    width: float = 1
    batch: int = 1
    odd: int = 0


OTHER_SIZES = {"`--width 0.5`": Size(width=0.5), "`--width 2`": Size(width=2), "`--odd`": Size(odd=1)}


def start(command: list[str], threads: int) -> subprocess.Popen[str]:
    os.sched_setaffinity(0, CORES[:threads])
    environment = os.environ | MALLOC | {"OMP_NUM_THREADS": str(threads)}
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run(command: list[str], threads: int) -> Result:
    process = start(command, threads)
    output = process.communicate()[0]
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    result: Result = json.loads(output)
    return result


class Bench:
    """Runs each side. A Python peer is one process for the whole run, which waits while the others have their turn."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.timing = [f"--seconds={args.seconds}", *["--cpu-time"] * args.cpu_time]
        self.processes: dict[str, subprocess.Popen[str]] = {}
        self.disagreements: set[str] = set()

    def ours(self, name: str, size: Size, threads: int, as_program: bool = False) -> Result:
        sizes = [f"--{field}={value}" for field, value in size._asdict().items()]
        return run([self.args.tapegrad, *sizes, *self.timing, *["--program"] * as_program, name], threads)

    def theirs(self, peer: str, name: str, size: Size) -> Result | None:
        if (peer == "adolc") != name.startswith("scalar"):
            return None
        if peer == "adolc":
            count = int(10000 * size.width) * size.batch + size.odd
            return run([self.args.adolc, name, str(count), "cpu" if self.args.cpu_time else "wall"], self.args.threads)
        if peer not in self.processes:
            script = str(Path(__file__).parent / "peers" / "workloads.py")
            self.processes[peer] = start([sys.executable, "-B", script, peer, *self.timing], self.args.threads)
        process = self.processes[peer]
        assert process.stdin and process.stdout
        print(name, *size, file=process.stdin, flush=True)
        result: Result | None = json.loads(process.stdout.readline() or sys.exit(f"{peer} failed on {name}"))
        return result

    def check_losses(self, name: str, size: Size, ours: Result, peer: str, theirs: Result) -> None:
        for key in ("loss1", "loss2", "loss10"):
            tolerance = CHAOTIC_TENTH_TOLERANCE if key == "loss10" and name in CHAOTIC else LOSS_TOLERANCE
            if not math.isclose(ours[key], theirs[key], rel_tol=tolerance):
                self.disagreements.add(f"{name} at {size}: our {key} is {ours[key]}, but {peer}'s is {theirs[key]}")

    def compare(self, name: str, size: Size) -> tuple[list[Result], dict[str, float]]:
        """Our results on the tape and as a program, and each peer's time: medians over rounds of taking turns."""
        rounds: list[list[Result]] = []
        times: dict[str, list[float]] = {}
        for _ in range(self.args.rounds):
            ways = [False, True] if name in PROGRAM_TARGETS else [False]
            rounds.append([self.ours(name, size, self.args.threads, way) for way in ways])
            for peer in self.args.peers:
                if theirs := self.theirs(peer, name, size):
                    for ours in rounds[-1]:
                        self.check_losses(name, size, ours, peer, theirs)
                    times.setdefault(peer, []).append(theirs["us"])
        medians = [way[0] | {"us": statistics.median(each["us"] for each in way)} for way in zip(*rounds, strict=True)]
        return medians, {peer: statistics.median(each) for peer, each in times.items()}


def ratio(ours: Result, times: dict[str, float], target: float = 0) -> str:
    if not times:
        return ""
    found = min(times.values()) / ours["us"]
    return f"{found:.2f}×" + (f" (below {target:.3g})" if found < target else "")


def ratios(name: str, ours: list[Result], times: dict[str, float], share: float) -> list[str]:
    """Each is marked if it is below that share of its target."""
    targets = [TARGETS[name], PROGRAM_TARGETS.get(name, 0)]
    return [ratio(way, times, share * target) for way, target in zip(ours, targets, strict=False)]


def microseconds(time: float) -> str:
    return f"{time:,.1f}" if time < 100 else f"{time:,.0f}"


def main_row(bench: Bench, name: str) -> list[str]:
    size = bench.args.size
    ours, times = bench.compare(name, size)
    no_program = [""] * (2 - len(ours))
    return [
        *(microseconds(way["us"]) for way in ours),
        *no_program,
        *(microseconds(times[peer]) if peer in times else "" for peer in bench.args.peers),
        *ratios(name, ours, times, size == Size()),
        *no_program,
        ", ".join(f"{way['tape_mb']:.1f}" for way in ours),
    ]


def sizes_row(bench: Bench, name: str) -> list[str]:
    return [", ".join(ratios(name, *bench.compare(name, size), 0.85)) for size in OTHER_SIZES.values()]


def scaling_row(bench: Bench, name: str) -> list[str]:
    """Each ratio is between neighbouring runs, so that a slow spell of the machine falls on both."""
    size = bench.args.size
    found = []
    for _ in range(bench.args.rounds):
        two, one = bench.ours(name, size, 2), bench.ours(name, size, 1)
        large = bench.ours(name, size._replace(batch=10 * size.batch), 1)
        found.append((two["us"] / one["us"], large["us"] / one["us"], large["peak_mb"] / one["peak_mb"]))
    return [f"{statistics.median(column):.2f}×" for column in zip(*found, strict=True)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description="Microseconds a step, beside the peers.")
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(TARGETS)}; default all")
    parser.add_argument("--peers", default=",".join(PEERS), help="those to run, with commas (default %(default)s)")
    parser.add_argument("--threads", type=int, default=1, help="threads and cores for every side (default 1)")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes (default 3)")
    parser.add_argument("--seconds", type=float, default=0.3, help="of timed steps in a turn (default 0.3)")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine: leaves out waiting for a core")
    parser.add_argument("--width", type=float, default=1, help="multiplies each model's width")
    parser.add_argument("--batch", type=int, default=1, help="multiplies each batch, or the length of the tape")
    parser.add_argument("--odd", action="store_true", help="adds 1 to most sizes")
    table = parser.add_mutually_exclusive_group()
    table.add_argument("--sizes", action="store_true", help="the ratios at half and twice the width, and at odd sizes")
    table.add_argument("--scaling", action="store_true", help="tapegrad against itself: two threads, ten batches")
    parser.add_argument("--tapegrad", help=argparse.SUPPRESS)
    parser.add_argument("--adolc", help=argparse.SUPPRESS)
    args = parser.parse_intermixed_args()
    args.peers, args.size = args.peers.split(","), Size(args.width, args.batch, int(args.odd))
    if unknown := set(args.names) - set(TARGETS):
        parser.error(f"no workload is called {unknown.pop()}")
    if unknown := set(args.peers) - set(PEERS):
        parser.error(f"no peer is called {unknown.pop()}")
    if args.scaling and (args.threads != 1 or len(CORES) < 2):
        parser.error("--scaling chooses its own threads, and needs two cores")
    if args.sizes and args.size != Size():
        parser.error("--sizes chooses its own sizes")
    if not 1 <= args.threads <= len(CORES) or args.rounds < 1 or not args.seconds > 0:
        parser.error(f"--threads is from 1 to {len(CORES)} here, and --rounds and --seconds are positive")
    return args


def main() -> None:
    args = parse_arguments()
    row = main_row
    peers = [PEERS[peer] for peer in args.peers]
    header = ["tape", "program", *peers, "tape's ratio", "program's ratio", "peak MB of each"]
    if args.sizes:
        row, header = sizes_row, list(OTHER_SIZES)
    if args.scaling:
        row = scaling_row
        header = ["time on two threads", "time at ten times the batch", "memory at ten times the batch"]
    print(f"| workload | {' | '.join(header)} |\n" + "|---" * (1 + len(header)) + "|", flush=True)
    bench = Bench(args)
    for name in args.names or TARGETS:
        print(f"| {name} | {' | '.join(row(bench, name))} |", flush=True)
    for process in bench.processes.values():
        process.communicate()
    if bench.disagreements:
        sys.exit("\n".join(sorted(bench.disagreements)))


if __name__ == "__main__":
    main()
