"""Trains a model as a PyTorch user would."""

from collections.abc import Callable
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from model import Array, Model, Scale, Step, Workload


def attention(*qkv: Array) -> Array:
    return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in qkv), is_causal=True).transpose(1, 2)


def lstm(x: Array, w_input: Array, w_hidden: Array, bias: Array) -> Array:
    zero = x.new_zeros(1, x.shape[1], w_hidden.shape[1])
    weights = [w_input, w_hidden, bias, torch.zeros_like(bias)]
    return torch.lstm(x, (zero, zero), weights, True, 1, 0.0, True, False, False)[0]


def repeat(f: Callable[..., tuple[Array, ...]], times: int, *state: Array) -> tuple[Array, ...]:
    for _ in range(times):
        state = f(*state)
    return state


OPS = dict(
    {
        name: getattr(torch, name)
        for name in "tanh sigmoid exp sin log10 log1p sinh reciprocal logsumexp concat".split()
    },
    **{name: getattr(F, name) for name in "relu gelu silu linear embedding cross_entropy log_softmax".split()},
    mse=F.mse_loss,
    sparse_embedding=lambda ids, table: F.embedding(ids, table, sparse=True),
    conv2d=lambda x, w, b, stride, padding, groups: F.conv2d(x, w, b, stride, padding, 1, groups),
    conv1d=lambda x, w, dilation: F.conv1d(x, w, None, 1, dilation * (w.shape[2] // 2), dilation),
    max_pool=lambda x: F.max_pool2d(x, 2),
    layer_norm=lambda x, w, b: F.layer_norm(x, w.shape, w, b),
    batch_norm=lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
    rms_norm=lambda x, w: F.rms_norm(x, w.shape, w, 1e-5),
    slope=lambda f: lambda x: torch.autograd.grad(f(x).sum(), x, create_graph=True)[0],
    attention=attention,
    lstm=lstm,
    repeat=repeat,
)


def prepare(workload: Workload, by: Scale, channels_last: bool, compiled: bool) -> Callable[[], Step]:
    """Returns a function that starts training afresh."""

    def leaf(array: Array, variable: bool) -> Array:
        x = torch.tensor(array)
        return (x.to(memory_format=torch.channels_last) if channels_last and x.dim() == 4 else x).requires_grad_(
            variable
        )

    m = Model(SimpleNamespace(**OPS, leaf=leaf), by)
    m.run(workload.loss)
    first_values = [p.detach().clone() for p in m.params]
    if compiled:
        torch.compiler.reset()  # or all models would count against one function's limit of recompilations
    run = torch.compile(m.run, dynamic=False) if compiled else m.run

    def start() -> Step:
        for p, value in zip(m.params, first_values, strict=True):
            p.detach().copy_(value)
        # Fused Adam takes a gradient to be laid out as its parameter is, which channels_last does not promise.
        optimiser = (
            torch.optim.SGD(m.params, 0.01) if workload.sgd else torch.optim.Adam(m.params, fused=not channels_last)
        )

        def step() -> float:
            optimiser.zero_grad()
            loss = run(workload.loss)
            loss.backward()
            optimiser.step()
            return float(loss.item())

        return step

    return start
