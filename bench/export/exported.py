"""Exports benchmark models as C, compiles them, and compares them with tg_run on one thread.

It fails unless each compiles in a minute and reaches the library's losses, and unless the forward pass of dscnn at
its usual size needs under 100,000 bytes of state and at most twice tg_run's time.
"""

import argparse
import json
import math
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import CHAOTIC, CHAOTIC_TENTH_TOLERANCE, LOSS_TOLERANCE

NETWORKS = ["tiny", "mlp", "cnn", "lstm", "gpt", "dscnn", "resnet", "anomaly", "llama", "wavenet"]
MODELS = [*NETWORKS, "chain", "pinn", "mixture", "factor", "spring"]
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror"]
USUAL_COMPILER = "cc -O3 -march=native"
ROUNDS = 3
Figures = dict[str, float]


def figures_of(command: list[str], folder: str) -> Figures:
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1"}
    figures: Figures = json.loads(subprocess.check_output(command, cwd=folder, env=one_thread))
    return figures


def build(compiler: list[str], folder: str, forward: bool) -> float:
    """Returns the seconds that model.c took."""
    start = time.monotonic()
    subprocess.run([*compiler, *STRICT, "-c", "model.c"], cwd=folder, check=True)
    seconds = time.monotonic() - start
    sizes = [f"-DINPUTS={len(list(Path(folder).glob('input*')))}", f"-DFORWARD={int(forward)}"]
    main_c = str(Path(__file__).resolve().with_name("main.c"))
    subprocess.run([*compiler, *sizes, "-I.", main_c, "model.o", "-lm", "-o", "model"], cwd=folder, check=True)
    return seconds


def compare(name: str, forward: bool, options: argparse.Namespace) -> list[str]:
    """Prints a row of the table, and returns what is wrong."""
    library = [str(options.tapegrad.resolve()), "--program", "--seconds=0.2", f"--width={options.width}", name]
    library += [f"--odd={int(options.odd)}"] + ["--forward"] * forward
    with tempfile.TemporaryDirectory() as folder:
        figures_of([*library, "--export-c=."], folder)
        seconds = build(shlex.split(options.cc), folder, forward)
        runs = [(figures_of(["./model"], folder), figures_of(library, folder)) for _ in range(ROUNDS)]
    ours, theirs = (min(side, key=lambda run: run["us"]) for side in zip(*runs, strict=True))
    ratio, title = ours["us"] / theirs["us"], f"{name}, forward" if forward else name
    gaps = {key: abs(ours[key] / theirs[key] - 1) for key in ("loss1", "loss2", "loss10")}
    sizes = f"{ours['state']:,} | {ours['constants']:,}"
    print(
        f"| {title} | {sizes} | {seconds:.1f} | {ours['us']:,.0f} | {ratio:.1f} | {max(gaps.values()):.0e} |",
        flush=True,
    )

    problems = [f"it took {seconds:.0f} s to compile"] if seconds >= 60 else []
    for key in gaps:
        tolerance = CHAOTIC_TENTH_TOLERANCE if key == "loss10" and name in CHAOTIC and not forward else LOSS_TOLERANCE
        if not math.isclose(ours[key], theirs[key], rel_tol=tolerance):
            problems.append(f"{key} is {ours[key]}, but the library's is {theirs[key]}")
    is_usual = (options.width, options.odd, options.cc) == (1, False, USUAL_COMPILER)
    if forward and name == "dscnn" and is_usual and (ours["state"] >= 100_000 or ratio > 2):
        problems.append(f"it needs {ours['state']} bytes and {ratio:.2f} times tg_run's time")
    return [f"{title}: {problem}" for problem in problems]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/export/run", description=__doc__)
    parser.add_argument("--tapegrad", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cc", default=USUAL_COMPILER, help="the compiler and its flags (%(default)s)")
    parser.add_argument("--width", type=float, default=1, help="multiplies the widths")
    parser.add_argument("--odd", action="store_true", help="adds 1 to most sizes")
    parser.add_argument("--forward", action="store_true", help="the networks' forward passes on one sample")
    parser.add_argument("names", nargs="*", help="by default every training step, and dscnn's forward pass")
    options = parser.parse_args()
    known = NETWORKS if options.forward else MODELS
    if not set(options.names) <= set(known):
        parser.error(f"choose among {' '.join(known)}")
    cases = [(name, options.forward) for name in options.names or known]
    cases += [] if options.names or options.forward else [("dscnn", True)]
    print("| model | bytes of state | of constants | s to compile | µs | times tg_run's | gap in the loss |")
    print("|---|--:|--:|--:|--:|--:|--:|", flush=True)
    problems = [problem for name, forward in cases for problem in compare(name, forward, options)]
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
