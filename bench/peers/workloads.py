"""The benchmark workloads, as PyTorch and JAX users would write them.

    python workloads.py PEER THREADS [--width F] [--batch N] [--odd 1] WORKLOAD ...

PEER is torch, torch-compile or jax.

Prints one JSON line a workload: the median microseconds of one step (forward, backward and
update), and the loss of the first and the tenth step, which must match to 1e-4, relative.
Parameters and data come from `uniform`, so a C program can start from the same numbers.
"""

import argparse
import json
import math
import os
import statistics
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

Array = Any  # NumPy's, PyTorch's or JAX's
Shape = tuple[int, ...]
Ops = SimpleNamespace  # one peer's functions
HEADS = 4


class Workload(NamedTuple):
    loss: Callable[[Ops, list[Array], Array, Array], Array]
    optimiser: str  # "sgd" at a rate of 0.01, or "adam" with its defaults
    params: list[Array]
    x: Array
    y: Array


def uniform(seed: int, shape: Shape, scale: float = 1.0) -> Array:
    """Element i is scale * (2u - 1), where u is the top 24 bits of a 32-bit hash of i and seed."""
    h = (np.arange(math.prod(shape), dtype=np.uint64) + seed * 0x9E3779B9) & 0xFFFFFFFF
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        h = ((h ^ (h >> 16)) * multiplier) & 0xFFFFFFFF
    return (scale * ((h >> 8) / 2.0**23 - 1)).astype(np.float32).reshape(shape)


def labels(seed: int, shape: Shape, classes: int) -> Array:
    return ((uniform(seed, shape).astype(np.float64) + 1) / 2 * classes).astype(np.int64)


def parameters(*shapes: Shape) -> list[Array]:
    """Parameter k has seed k + 1 and scale 1 / sqrt(fan-in); a vector has scale 0.1."""
    return [uniform(k + 1, s, 0.1 if len(s) == 1 else 1 / math.sqrt(math.prod(s[1:]))) for k, s in enumerate(shapes)]


def tiny(m: Ops, p: list[Array], x: Array, y: Array) -> Array:
    h = m.tanh(m.linear(x, p[0], p[1]))
    h = m.tanh(m.linear(h, p[2], p[3]))
    return m.mse(m.linear(h, p[4], p[5]), y)


def mlp(m: Ops, p: list[Array], x: Array, y: Array) -> Array:
    return m.cross_entropy(m.linear(m.relu(m.linear(x, p[0], p[1])), p[2], p[3]), y)


def cnn(m: Ops, p: list[Array], x: Array, y: Array) -> Array:
    h = m.pool(m.relu(m.conv(x, p[0], p[1])))
    h = m.pool(m.relu(m.conv(h, p[2], p[3])))
    return m.cross_entropy(m.linear(h.reshape(len(h), -1), p[4], p[5]), y)


def lstm(m: Ops, p: list[Array], x: Array, y: Array) -> Array:
    h = m.lstm(m.embed(p[0], x), p[1], p[2], p[3])
    return m.cross_entropy(m.linear(h, p[4], p[5]).reshape(len(y), -1), y)


def gpt(m: Ops, p: list[Array], x: Array, y: Array) -> Array:
    h = m.embed(p[0], x) + p[1]
    for layer in range(2):
        g1, b1, qkv, out, g2, b2, up, down = p[2 + 8 * layer : 10 + 8 * layer]
        parts = m.linear(m.layer_norm(h, g1, b1), qkv).reshape(*x.shape, 3, HEADS, -1)
        q, k, v = (parts[:, :, i] for i in range(3))
        h = h + m.linear(m.attention(q, k, v).reshape(h.shape), out)
        h = h + m.linear(m.gelu(m.linear(m.layer_norm(h, g2, b2), up)), down)
    return m.cross_entropy(m.linear(h, p[18]).reshape(len(y), -1), y)


def chain(m: Ops, p: list[Array], _x: Array, _y: Array) -> Array:
    x = p[0]
    residual = m.log10(x) * m.reciprocal(x) + m.log1p(x) * m.sinh(x) - 1
    return (residual * residual).sum()


def make_workload(name: str, width: float, batch: int, odd: int) -> Workload:
    """Widths and batches are multiplied by the factors, and then `odd` is added to most sizes."""

    def wide(size: int) -> int:
        return int(size * width) + odd

    steps, tokens, sequences, n = 64 + odd, 96 + odd, 16 * batch + odd, 64 * batch + odd
    next_tokens = labels(101, (steps * sequences,), tokens)
    if name == "tiny":
        h, n = wide(16), 32 * batch + odd
        p = parameters((h, 2), (h,), (h, h), (h,), (1, h), (1,))
        return Workload(tiny, "sgd", p, uniform(100, (n, 2)), uniform(101, (n, 1)))
    if name == "mlp":
        h, pixels = wide(128), 784 + odd
        p = parameters((h, pixels), (h,), (10, h), (10,))
        return Workload(mlp, "adam", p, uniform(100, (n, pixels)), labels(101, (n,), 10))
    if name == "cnn":
        a, b, side = wide(16), wide(32), 28 + odd
        p = parameters((a, 1, 3, 3), (a,), (b, a, 3, 3), (b,), (10, 49 * b), (10,))
        return Workload(cnn, "adam", p, uniform(100, (n, 1, side, side)), labels(101, (n,), 10))
    if name == "lstm":
        e, h = wide(32), wide(64)
        p = parameters((tokens, e), (4 * h, e), (4 * h, h), (4 * h,), (tokens, h), (tokens,))
        return Workload(lstm, "adam", p, labels(100, (steps, sequences), tokens), next_tokens)
    if name == "gpt":
        d = HEADS * wide(16)
        block = [(d,), (d,), (3 * d, d), (d, d), (d,), (d,), (4 * d, d), (d, 4 * d)]
        p = parameters((tokens, d), (steps, d), *block, *block, (tokens, d))
        return Workload(gpt, "adam", p, labels(100, (sequences, steps), tokens), next_tokens)
    start = uniform(1, (wide(1 << 20) * batch,)) + np.float32(1.5)
    return Workload(chain, "sgd", [start], uniform(100, (1,)), uniform(101, (1,)))


def torch_step(workload: Workload, threads: int, compiled: bool) -> Callable[[], float]:
    import torch
    import torch.nn.functional as F

    torch.set_num_threads(threads)

    def attention(q: Array, k: Array, v: Array) -> Array:
        heads_first = (t.transpose(1, 2) for t in (q, k, v))
        return F.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(1, 2)

    def recurrence(x: Array, w_input: Array, w_hidden: Array, bias: Array) -> Array:
        zero = x.new_zeros(1, x.shape[1], w_hidden.shape[1])
        weights = [w_input, w_hidden, bias, torch.zeros_like(bias)]
        return torch.lstm(x, (zero, zero), weights, True, 1, 0.0, True, False, False)[0]

    ops = Ops(
        **{name: getattr(torch, name) for name in ("tanh", "log10", "log1p", "sinh", "reciprocal")},
        relu=F.relu,
        gelu=F.gelu,
        linear=F.linear,
        mse=F.mse_loss,
        cross_entropy=F.cross_entropy,
        conv=lambda x, w, b: F.conv2d(x, w, b, padding=1),
        pool=lambda x: F.max_pool2d(x, 2),
        embed=lambda table, ids: F.embedding(ids, table),
        layer_norm=lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias),
        attention=attention,
        lstm=recurrence,
    )
    p = [torch.tensor(a, requires_grad=True) for a in workload.params]
    x, y = torch.tensor(workload.x), torch.tensor(workload.y)
    optimiser = torch.optim.SGD(p, 0.01) if workload.optimiser == "sgd" else torch.optim.Adam(p, fused=True)
    model = torch.compile(workload.loss) if compiled else workload.loss

    def step() -> float:
        optimiser.zero_grad()
        loss = model(ops, p, x, y)
        loss.backward()
        optimiser.step()
        return float(loss.item())

    return step


def jax_step(workload: Workload) -> Callable[[], float]:
    import jax
    import jax.numpy as jnp

    def recurrence(x: Array, w_input: Array, w_hidden: Array, bias: Array) -> Array:
        def cell(state: tuple[Array, Array], gates: Array) -> tuple[tuple[Array, Array], Array]:
            i, f, g, o = jnp.split(gates + state[0] @ w_hidden.T, 4, 1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return jax.lax.scan(cell, (jnp.zeros((x.shape[1], w_hidden.shape[1])),) * 2, x @ w_input.T + bias)[1]

    ops = Ops(
        **{name: getattr(jnp, name) for name in ("tanh", "log10", "log1p", "sinh", "reciprocal")},
        relu=jax.nn.relu,
        gelu=lambda x: jax.nn.gelu(x, approximate=False),
        linear=lambda x, w, b=0: x @ w.T + b,
        mse=lambda a, b: jnp.mean((a - b) ** 2),
        cross_entropy=lambda logits, y: -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], 1).mean(),
        conv=lambda x, w, b: jax.lax.conv(x, w, (1, 1), "SAME") + b[:, None, None],
        pool=lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
        embed=lambda table, ids: table[ids],
        layer_norm=lambda x, gain, bias: jax.nn.standardize(x) * gain + bias,
        attention=lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True),
        lstm=recurrence,
    )

    def update(state: Any, x: Array, y: Array) -> tuple[Any, Array]:
        p, m, v, t = state
        loss, grads = jax.value_and_grad(lambda p: workload.loss(ops, p, x, y))(p)
        if workload.optimiser == "sgd":
            return ([a - 0.01 * g for a, g in zip(p, grads, strict=True)], m, v, t), loss
        m = [0.9 * a + 0.1 * g for a, g in zip(m, grads, strict=True)]
        v = [0.999 * a + 0.001 * g * g for a, g in zip(v, grads, strict=True)]
        rate, spread = 1e-3 / (1 - 0.9**t), jax.lax.rsqrt(1 - 0.999**t)
        p = [a - rate * b / (jnp.sqrt(c) * spread + 1e-8) for a, b, c in zip(p, m, v, strict=True)]
        return (p, m, v, t + 1), loss

    def moments() -> list[Array]:
        return [jnp.zeros_like(a) for a in workload.params] if workload.optimiser == "adam" else []

    compiled = jax.jit(update, donate_argnums=0)
    state = ([jnp.array(a) for a in workload.params], moments(), moments(), jnp.float32(1))
    x, y = jnp.array(workload.x), jnp.array(workload.y)

    def step() -> float:
        nonlocal state
        state, loss = compiled(state, x, y)
        return float(loss)

    return step


def measure(step: Callable[[], float], seconds: float = 1.0, most: int = 300) -> dict[str, float]:
    """At most 300 timed steps: later, on a memorised batch, subnormal numbers distort the time."""
    losses = [step() for _ in range(10)]
    times: list[float] = []
    while sum(times) < seconds and len(times) < most:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return {"us": round(1e6 * statistics.median(times), 1), "loss1": losses[0], "loss10": losses[9]}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("peer", choices=["torch", "torch-compile", "jax"])
    parser.add_argument("threads", type=int)
    parser.add_argument("names", nargs="+", choices=["tiny", "mlp", "cnn", "lstm", "gpt", "chain"])
    parser.add_argument("--width", type=float, default=1)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--odd", type=int, default=0)
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    for name in args.names:
        workload = make_workload(name, args.width, args.batch, args.odd)
        compiled = args.peer == "torch-compile"
        step = jax_step(workload) if args.peer == "jax" else torch_step(workload, args.threads, compiled)
        print(json.dumps({"peer": args.peer, "workload": name, **measure(step)}), flush=True)


if __name__ == "__main__":
    main()
