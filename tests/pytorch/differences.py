"""The deliberate differences from PyTorch: the rules for each row of the table in docs/operations.md.

A rule takes a Mismatch and says whether it explains it: all of it, or with a mask, some of its elements.
"""

import re
from pathlib import Path

import torch

RULES = {}


def rule(name, what, functions=".*"):
    """Registers a rule for one kind of mismatch ("error", "dtype" or "elements") in the functions that match."""

    def register(explains):
        RULES.setdefault(name, []).append(
            lambda m: m.what == what and bool(re.fullmatch(functions, m.sample.function)) and explains(m)
        )
        return explains

    return register


def disagreements_with_docs():
    page = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    section = page.partition("\n## Differences from PyTorch\n")[2].partition("\n## ")[0]
    listed = set(re.findall(r"^\| \*\*(.+?)\*\* \|", section, re.MULTILINE))
    return [f'"{name}" is not in both docs/operations.md and differences.py' for name in sorted(listed ^ set(RULES))]


def is_derivative(m):
    return m.result != "value"


def is_second(m):
    return m.result == "second derivative"


# ---- Types ----


@rule("more types", "error")
def more_types(m):
    """A float result must still be the one that PyTorch gives in f64."""
    if m.sample.kind != "types" or m.sample.error:
        return False
    value = m.sample.ours["value"][0]
    became_a_mask = m.sample.function == "attention" and m.sample.inputs[-1].dtype == torch.bool
    return not value.is_floating_point() or became_a_mask or m.sample.equals_f64_result("value", 0).all()


@rule("mixed types", "dtype", r"(layer|rms|group|batch)_norm|huber_(loss|each)|bce_with_logits(_each)?")
def mixed_types(m):
    common = torch.bool
    for x in m.sample.inputs:
        common = torch.promote_types(common, x.dtype)
    return m.ours.dtype == common and any(x.dtype == m.theirs.dtype for x in m.sample.inputs)


@rule("mixed types", "dtype", "solve_triangular")
def type_of_the_triangle(m):
    return m.ours.dtype == torch.float64 == m.sample.inputs[1].dtype


FLOAT_LAYERS = r"linear|conv.*|(max|avg|adaptive_avg)_pool2d|interpolate|dropout"


@rule("float layers", "dtype", FLOAT_LAYERS)
def float_layers(m):
    return m.ours.dtype == torch.float32 and not m.theirs.is_floating_point()


@rule("bool results", "dtype", r"(any|all)(_over)?|square")
def bool_results(m):
    return m.ours.dtype == torch.bool and m.sample.inputs[0].dtype in (torch.bool, torch.uint8)


@rule("no i16", "dtype")
def no_i16(m):
    return m.theirs.dtype == torch.int16 and m.ours.dtype == torch.int32


@rule("no i16", "elements")
def no_wrap_at_i16(m):
    return no_i16(m) and m.ours.to(torch.int16) == m.theirs


@rule("rank-0 integers", "elements")
def rank_0_integers(m):
    integers = [x for x in m.sample.inputs if not x.is_floating_point() and x.dtype != torch.bool]
    return any(x.ndim == 0 < y.ndim and x.item() != x.to(y.dtype).item() for x in integers for y in integers)


# ---- Shapes ----


@rule("empty tensors", "error")
def empty_tensors(m):
    return m.sample.kind == "empty" and (
        not m.sample.error or bool(re.search("may be empty|empty height", m.sample.error))
    )


@rule("empty tensors", "elements", r"cross_entropy.*")
def no_classes(m):
    return m.sample.kind == "empty" and m.ours == 0


@rule("ties in topk", "elements", "topk")
def ties_in_topk(m):
    x = m.sample.inputs[0].double().nan_to_num()
    return (is_derivative(m) or m.ours.dtype == torch.int64) and x.unique().numel() < x.numel()


# ---- Numbers ----


@rule("more digits", "elements")
def more_digits(m):
    return m.ours.is_floating_point() and m.sample.equals_f64_result(m.result, m.index)


@rule("more digits", "elements", "hardsigmoid|lgamma|digamma|bce")
def short_of_f64(m):
    return is_derivative(m) and torch.isclose(m.ours, m.theirs, rtol=1e-7, atol=1e-7)


@rule("more digits", "elements", "product_gradient")
def divides_by_small_factors(m):
    """These are a product's third and fourth derivatives, for which PyTorch divides by each factor up to four times."""
    lost = 1e-15 / m.sample.inputs[0].abs().min().item() ** (3 if is_second(m) else 2)
    return is_derivative(m) and (m.ours - m.theirs).abs() <= 10 * lost


@rule("structural zeros", "elements")
def structural_zeros(m):
    return is_derivative(m) and m.theirs.isnan() & (m.ours == 0)


@rule("limits", "elements")
def limits(m):
    at_an_edge = m.sample.elementwise or not all(x.isfinite().all() for x in m.sample.inputs)
    return m.sample.kind == "special" and at_an_edge and m.theirs.isnan()


@rule("no slope", "elements")
def at_nan_or_pole(m):
    if not is_derivative(m) or not m.sample.elementwise:
        return False
    x, y = m.sample.inputs[0], m.sample.ours["value"][0]
    one_sided = (x == 0) & x.signbit()
    return m.spread(y.isnan()) | m.spread(one_sided) & m.ours.isinf() & (m.ours == -m.theirs)


@rule("no slope", "elements", "lgamma|remainder")
def at_infinite_value(m):
    is_infinite = m.sample.ours["value"][0].isinf()
    return is_derivative(m) and (is_infinite if m.ours.shape == is_infinite.shape else m.spread(is_infinite))


@rule("no slope", "elements", "pow")
def negative_base(m):
    return is_derivative(m) and m.spread((m.sample.inputs[0] < 0) & m.sample.inputs[1].isinf())


@rule("no slope", "elements", "prelu|bce_with_logits(_each)?")
def at_nan_input(m):
    at_nan = m.sample.inputs[0].isnan()
    return is_derivative(m) and (at_nan if at_nan.shape == m.ours.shape else is_second(m) and at_nan.any())


@rule("no slope", "elements", r"(logsumexp|var|prod)(_over)?|cumprod")
def beside_infinity(m):
    y = m.sample.ours["value"][0]
    overflowed = y.isposinf() if m.sample.function.startswith("logsumexp") else ~y.isfinite()
    return is_derivative(m) and overflowed.any() & m.ours.isnan()


def has_non_finite_input(m):
    return not all(x.isfinite().all() for x in m.sample.inputs)


@rule("no slope", "elements", "attention")
def at_infinite_query(m):
    at_infinity = m.sample.inputs[0].isinf().any()
    return m.result == "recorded gradient" and at_infinity & m.ours.isnan() & (m.theirs == 0)


@rule("impossible draws", "error", "multinomial")
def draws_a_weight_of_zero(m):
    return "weights above 0" in (m.sample.error or "") and bool((m.sample.inputs[0] == 0).any())


@rule("matrices that are not finite", "error", "cholesky|eigh")
def nan_is_no_error(m):
    return has_non_finite_input(m) and (not m.sample.error or "positive definite" in m.sample.error)


@rule("matrices that are not finite", "elements", "det|einsum")
def nan_for_infinity(m):
    return has_non_finite_input(m) & m.ours.isnan() & m.theirs.isinf()


@rule("sure probabilities", "elements", "bce")
def at_the_floor(m):
    p = m.sample.inputs[0]
    is_sure = p * (1 - p) < 1e-12
    return is_derivative(m) and (is_sure if is_sure.shape == m.ours.shape else is_sure.any())


@rule("sure probabilities", "error", "bce")
def outside_0_to_1(m):
    return not m.sample.error and "between 0 and 1" in m.their_error


# ---- Second derivatives ----


@rule("curvature at kinks", "elements", r"(norm|std)(_over)?")
def curvature_at_no_spread(m):
    return is_second(m) and (m.sample.ours["value"][0] == 0).any() & m.ours.isnan()


@rule("curvature at kinks", "elements", r"elu|celu|selu|prelu")
def curvature_at_zero(m):
    at_zero = m.sample.inputs[0] == 0
    if m.sample.function == "prelu":
        return is_second(m) and (at_zero.any() if m.index == 1 else at_zero)
    return is_second(m) and m.index == 0 and at_zero


@rule("curvature at kinks", "elements", "huber_(loss|each)")
def curvature_at_delta(m):
    delta = float(re.search(r"delta=([\d.]+)", m.sample.expression)[1])
    return is_second(m) and m.index < 2 and (m.sample.inputs[0] - m.sample.inputs[1]).abs() == delta


@rule("more derivatives", "elements", "pow")
def mixed_derivative_at_power_0(m):
    return is_second(m) and m.spread(m.sample.inputs[1] == 0)


@rule("more derivatives", "error", "hardsigmoid|ctc_loss")
def no_second_derivative(m):
    return is_second(m) and "is not implemented" in m.their_error
