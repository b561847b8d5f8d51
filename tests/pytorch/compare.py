"""Compares every operation with PyTorch: shapes, types, values, gradients and second derivatives."""

import argparse
import collections
import json
import os
import subprocess
import sys
import warnings
from dataclasses import dataclass, replace

import differences
import torch
import torch.nn.functional as F

DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 2e-5, torch.float64: 1e-11}
# Our results, and the result of PyTorch's that each should equal.
RESULTS = {
    "value": "value",
    "gradient": "gradient",
    "recorded gradient": "gradient",
    "second derivative": "second derivative",
}


def tensor_from(item):
    dtype, data = DTYPES[item["dtype"]], bytearray.fromhex(item["hex"])
    flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
    return flat.reshape(item["shape"])


class Sample:
    """One line from the dump program: a case, its inputs and tapegrad's results."""

    def __init__(self, line):
        fields = json.loads(line)
        self.function, self.expression = fields["function"], fields["torch"]
        self.kind, self.elementwise, self.error = fields["kind"], fields["elementwise"], fields["error"]
        self.variables = [i for i, item in enumerate(fields["inputs"]) if item["variable"]]
        self.reals = [i for i in range(len(fields["inputs"])) if fields["reals"] >> i & 1]
        self.ours = {key: [tensor_from(i) for i in items] for key, items in fields.items() if isinstance(items, list)}
        self.inputs = self.ours["inputs"]

    def equals_f64_result(self, result, index):
        """Marks the elements of one of our results that equal PyTorch's for the same numbers in f64."""
        ours, wide = self.ours[result][index], run_in_torch(self, widen=True)[0].get(RESULTS[result])
        return ~unequal(self, ours, wide[index].detach().to(ours.dtype)) if wide else torch.tensor(False)

    def describe(self):
        inputs = ", ".join(f"{str(x.dtype)[6:]}{list(x.shape)}" for x in self.inputs)
        return f"{self.expression} on {inputs}"


def gradients(y, upstream, xs):
    if not y.requires_grad:
        return [torch.zeros_like(x) for x in xs]
    return torch.autograd.grad(y, xs, upstream, create_graph=True, materialize_grads=True)


def packed(layer, x, lengths, states, weights, half):
    """One half of a bidirectional layer on a packed batch: its padded result, and then its last states."""
    rnn = torch.nn.utils.rnn
    steps = rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
    first = [state.repeat(2, 1, 1)[:, steps.sorted_indices] for state in states]
    first = first if len(first) == 2 else first[0]
    y, *last = layer(steps.data, steps.batch_sizes, first, weights * 2, True, 1, 0.0, True, True)
    y, _ = rnn.pad_packed_sequence(rnn.PackedSequence(y, *steps[1:]), total_length=len(x))
    return torch.cat([y.chunk(2, -1)[half], *(state[half : half + 1, steps.unsorted_indices] for state in last)])


def run_in_torch(sample, widen=False):
    """PyTorch's results, as far as it gets, and the error that stopped it. `widen` makes all but indices f64."""
    results = {}
    x = [each.double() if widen and i in sample.reals else each for i, each in enumerate(sample.inputs)]
    x = [each.clone().requires_grad_(i in sample.variables) for i, each in enumerate(x)]
    xs = [x[i] for i in sample.variables]
    try:
        y = eval(sample.expression, {"torch": torch, "F": F, "packed": packed, "x": x})
        results["value"] = [y]
        if "upstream" in sample.ours and y.shape == sample.ours["upstream"][0].shape and y.is_floating_point():
            upstream = sample.ours["upstream"][0].to(y.dtype, copy=True).requires_grad_()
            results["gradient"] = first = gradients(y, upstream, xs)
            if "directions" in sample.ours:
                along = sum((g * d).sum() for g, d in zip(first, sample.ours["directions"], strict=True))
                results["second derivative"] = gradients(along, None, [*xs, upstream])
    except (RuntimeError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        return results, str(error).splitlines()[0]
    return results, ""


@dataclass
class Mismatch:
    """`what` is "error", "shape", "dtype" or "elements". `wrong` marks the elements that differ."""

    sample: Sample
    what: str
    result: str = "value"
    index: int = 0
    ours: torch.Tensor | None = None
    theirs: torch.Tensor | None = None
    wrong: torch.Tensor = torch.tensor(True)
    their_error: str = ""

    def spread(self, marks):
        """Marks on an input or the value of an elementwise operation, carried over to this result's shape."""
        shape = torch.broadcast_shapes(marks.shape, self.ours.shape)
        return marks.expand(shape).sum_to_size(self.ours.shape) > 0

    def describe(self):
        if self.what == "error":
            return f"tapegrad: {self.sample.error or 'no error'}; PyTorch: {self.their_error or 'no error'}"
        if self.what != "elements":
            return f"{getattr(self.ours, self.what)}, but PyTorch has {getattr(self.theirs, self.what)}"
        lines = []
        for at in map(tuple, self.wrong.nonzero()[:4].tolist()):
            inputs = [x[at].item() for x in self.sample.inputs if x.shape == self.wrong.shape]
            given = f", for {', '.join(f'{x:g}' for x in inputs)}" if inputs else ""
            lines.append(f"at {list(at)}{given}: {self.ours[at].item():.12g} against {self.theirs[at].item():.12g}")
        return f"{int(self.wrong.sum())} of {self.wrong.numel()} elements; " + "; ".join(lines)


def unequal(sample, ours, theirs):
    """Floats may differ by a tolerance that suits the narrowest type, relative to the result's size or to 1."""
    if not ours.is_floating_point() or not theirs.is_floating_point():
        return ours.double() != theirs.double() if ours.dtype != theirs.dtype else ours != theirs
    tolerance = max(TOLERANCES.get(x.dtype, 0) for x in [ours, *sample.inputs, *sample.ours["value"]])
    ours, theirs = ours.double(), theirs.double()
    size = theirs.abs().nan_to_num(0, 0)
    if size.numel() and not sample.elementwise:
        size = size.max()
    elif (y := sample.ours["value"][0]).shape == size.shape:  # a derivative may be a difference of terms of y's size
        size = size.maximum(y.double().abs().nan_to_num(0, 0))
    return ~((ours == theirs) | (ours.isnan() & theirs.isnan()) | ((ours - theirs).abs() <= tolerance * (1 + size)))


def mismatches(sample, counts):
    results, error = run_in_torch(sample)
    if bool(error) != bool(sample.error):
        stopped_at = next(name for name in [*RESULTS.values(), "value"] if name not in results) if error else "value"
        yield Mismatch(sample, "error", stopped_at, their_error=error)
    for name, their_name in RESULTS.items():
        for i, (ours, theirs) in enumerate(zip(sample.ours.get(name, []), results.get(their_name, []), strict=False)):
            counts[their_name] += 1
            found = Mismatch(sample, "shape", name, i, ours, theirs.detach())
            if ours.shape != theirs.shape:
                yield found
                continue
            if ours.dtype != theirs.dtype:
                yield replace(found, what="dtype")
            if (wrong := unequal(sample, ours, found.theirs)).any():
                yield replace(found, what="elements", wrong=wrong)


def is_listed(mismatch, seen):
    """Whether the deliberate differences explain all of it. Each may explain only some elements."""
    for name, rules in differences.RULES.items():
        for explains in rules:
            explained = explains(mismatch) & mismatch.wrong
            if explained.any():
                seen[name] += 1
                mismatch.wrong = mismatch.wrong & ~explained
            if not mismatch.wrong.any():
                return True
    return False


def note_f32_errors(sample, worst):
    """Against PyTorch in f64, in units of 2^-23 of the largest element of the value, or of all the gradients."""
    if sample.kind != "random" or sample.elementwise or sample.ours["value"][0].dtype != torch.float32:
        return
    exact = run_in_torch(sample, widen=True)[0]
    for name in ("value", "gradient"):
        if name in sample.ours:
            ours, theirs = (torch.cat([x.flatten() for x in results[name]]) for results in (sample.ours, exact))
            if (largest := theirs.abs().max().item()) > 0:
                error = (ours - theirs).abs().max().item() / largest * 2**23
                worst[sample.function][name] = max(worst[sample.function][name], error)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tools/compare-pytorch", description=__doc__)
    parser.add_argument("dump", help=argparse.SUPPRESS)
    parser.add_argument("--only", default="", metavar="TEXT", help="only the functions whose names contain this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=12, help="random shapes for each case (default 12)")
    parser.add_argument("--errors", action="store_true", help="also print the f32 error of what is not elementwise")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    counts, seen, unlisted = collections.Counter(), collections.Counter(), collections.defaultdict(list)
    compared, without_peer, worst = set(), set(), collections.defaultdict(collections.Counter)
    command = [arguments.dump, str(arguments.seed), str(arguments.shapes)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "CASE": arguments.only}) as dump:
        for sample in map(Sample, dump.stdout):
            (compared if sample.expression else without_peer).add(sample.function)
            if not sample.expression:
                continue
            if arguments.errors and not sample.error:
                note_f32_errors(sample, worst)
            for mismatch in mismatches(sample, counts):
                if not is_listed(mismatch, seen):
                    unlisted[sample.function, sample.kind, RESULTS[mismatch.result], mismatch.what].append(mismatch)

    for function, errors in worst.items():
        print(f"{function}: value {errors['value']:.1f}, gradient {errors['gradient']:.1f}")
    for (function, kind, _, what), (first, *others) in unlisted.items():
        print(f"{function}: {first.result} {first.index}, {what} ({1 + len(others)} {kind} samples)")
        print(f"    {first.sample.describe()}\n    {first.describe()}")
    problems = differences.disagreements_with_docs()
    problems += [f"no case of {name} has a PyTorch expression" for name in without_peer - compared]
    if dump.returncode or not compared:
        problems.append(f"{arguments.dump} exited with status {dump.returncode} after {len(compared)} functions")
    print(f"PyTorch {torch.__version__}, {len(compared)} functions:", ", ".join(f"{n} {k}s" for k, n in counts.items()))
    print("Listed differences met:", ", ".join(f"{name} ({n})" for name, n in seen.items()) or "none")
    print(*problems, f"Unlisted differences: {len(unlisted)}", sep="\n")
    return bool(unlisted or problems)


if __name__ == "__main__":
    sys.exit(main())
