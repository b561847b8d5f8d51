"""Trains a model as a JAX user would, with the whole step under jit."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn
from model import Array, Model, Scale, Step, Workload


def lstm(x: Array, w_input: Array, w_hidden: Array, bias: Array) -> Array:
    def cell(state: tuple[Array, Array], gates: Array) -> tuple[tuple[Array, Array], Array]:
        i, f, g, o = jnp.split(gates + state[0] @ w_hidden.T, 4, 1)
        c = nn.sigmoid(f) * state[1] + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    return lax.scan(cell, (jnp.zeros((x.shape[1], w_hidden.shape[1])),) * 2, x @ w_input.T + bias)[1]


def conv2d(x: Array, w: Array, b: Array, stride: int, padding: tuple[int, int], groups: int) -> Array:
    y = lax.conv_general_dilated(x, w, (stride, stride), [(p, p) for p in padding], feature_group_count=groups)
    return y if b is None else y + b[:, None, None]


def batch_norm(x: Array, w: Array, b: Array) -> Array:
    along = (-1,) + (1,) * (x.ndim - 2)
    return nn.standardize(x, (0, *range(2, x.ndim))) * w.reshape(along) + b.reshape(along)


OPS = SimpleNamespace(
    **{name: getattr(jnp, name) for name in "tanh exp sin log10 log1p sinh reciprocal".split()},
    **{name: getattr(nn, name) for name in "relu sigmoid silu logsumexp log_softmax".split()},
    leaf=lambda array, _variable: array,
    concat=jnp.concatenate,
    gelu=lambda x: nn.gelu(x, approximate=False),
    linear=lambda x, w, b=None: x @ w.T if b is None else x @ w.T + b,
    mse=lambda a, b: jnp.mean((a - b) ** 2),
    cross_entropy=lambda logits, y: -jnp.take_along_axis(nn.log_softmax(logits), y[:, None], 1).mean(),
    embedding=lambda ids, table: table[ids],
    sparse_embedding=lambda ids, table: table[ids],
    conv2d=conv2d,
    conv1d=lambda x, w, dilation: lax.conv_general_dilated(x, w, (1,), "SAME", rhs_dilation=(dilation,)),
    max_pool=lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
    layer_norm=lambda x, w, b: nn.standardize(x) * w + b,
    batch_norm=batch_norm,
    rms_norm=lambda x, w: x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5) * w,
    slope=lambda f: jax.grad(lambda x: f(x).sum()),
    attention=lambda q, k, v: nn.dot_product_attention(q, k, v, is_causal=True),
    lstm=lstm,
    repeat=lambda f, times, *state: lax.scan(lambda s, _: (f(*s), None), state, length=times)[0],
)


def prepare(workload: Workload, by: Scale) -> Callable[[], Step]:
    """Returns a function that starts training afresh."""
    model = Model(OPS, by)
    jax.eval_shape(lambda: model.run(workload.loss))  # draws the numbers, and compiles nothing
    first_values, batch = model.params, jax.device_put(model.inputs)

    def loss_of(params: list[Array], inputs: list[Array]) -> Array:
        model.params, model.inputs = params, inputs
        return model.run(workload.loss)

    def update(state: Any, inputs: list[Array]) -> tuple[Any, Array]:
        p, m, v, t = state
        loss, grads = jax.value_and_grad(loss_of)(p, inputs)
        if workload.sgd:
            return ([a - 0.01 * g for a, g in zip(p, grads, strict=True)], m, v, t), loss
        m = [0.9 * a + 0.1 * g for a, g in zip(m, grads, strict=True)]
        v = [0.999 * a + 0.001 * g * g for a, g in zip(v, grads, strict=True)]
        rate, spread = 1e-3 / (1 - 0.9**t), lax.rsqrt(1 - 0.999**t)
        p = [a - rate * b / (jnp.sqrt(c) * spread + 1e-8) for a, b, c in zip(p, m, v, strict=True)]
        return (p, m, v, t + 1), loss

    compiled = jax.jit(update, donate_argnums=0)

    def start() -> Step:
        moments = [[] if workload.sgd else [np.zeros_like(a) for a in first_values] for _ in range(2)]
        state = jax.tree.map(jnp.array, (first_values, *moments, np.float32(1)))

        def step() -> float:
            nonlocal state
            state, loss = compiled(state, batch)
            return float(loss)

        return step

    return start
