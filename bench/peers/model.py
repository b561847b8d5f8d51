"""What a benchmark model is written against. bench/model.h is the same for tapegrad, and draws the same numbers."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

Array = Any  # NumPy's, PyTorch's or JAX's
Shape = tuple[int, ...]
Step = Callable[[], float]  # trains once, and returns the loss
FIRST_PARAM_SEED, FIRST_INPUT_SEED = 1, 100


class Scale(NamedTuple):
    """Widths and batches are multiplied by these, and then `odd` is added to most sizes."""

    width: float
    batch: int
    odd: int


def hashed(seed: int, shape: Shape) -> Array:
    """Element i is 2u - 1, where u is the top 24 bits of a 32-bit hash of i and seed."""
    h = (np.arange(math.prod(shape), dtype=np.uint64) + seed * 0x9E3779B9) & 0xFFFFFFFF
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        h = ((h ^ (h >> 16)) * multiplier) & 0xFFFFFFFF
    return ((h >> 8) / 2.0**23 - 1).reshape(shape)


class Model:
    """A loss asks for its parameters and inputs as it goes: they are made at the first step, and kept in order."""

    def __init__(self, ops: SimpleNamespace, by: Scale) -> None:
        """`ops` has one peer's functions. Its leaf(array, variable) turns a NumPy array into the peer's."""
        self.ops, self.by = ops, by
        self.params: list[Array] = []
        self.inputs: list[Array] = []
        self.next_param = self.next_input = 0

    def run(self, loss: Callable[["Model"], Array]) -> Array:
        self.next_param = self.next_input = 0
        return loss(self)

    def param(self, *shape: int, around: float = 0, size: float = 0) -> Array:
        """By default a vector has size 0.1, and any other parameter 1 / sqrt(fan-in)."""
        if self.next_param == len(self.params):
            size = size or (0.1 if len(shape) == 1 else 1 / math.sqrt(math.prod(shape[1:])))
            values = (size * hashed(FIRST_PARAM_SEED + self.next_param, shape)).astype(np.float32)
            self.params.append(self.ops.leaf(values + np.float32(around), True))
        self.next_param += 1
        return self.params[self.next_param - 1]

    def input(self, *shape: int, classes: int = 0, variable: bool = False) -> Array:
        if self.next_input == len(self.inputs):
            values = hashed(FIRST_INPUT_SEED + self.next_input, shape)
            values = ((values + 1) / 2 * classes).astype(np.int64) if classes else values.astype(np.float32)
            self.inputs.append(self.ops.leaf(values, variable))
        self.next_input += 1
        return self.inputs[self.next_input - 1]

    def wide(self, size: int) -> int:
        return int(size * self.by.width) + self.by.odd

    def many(self, size: int) -> int:
        return size * self.by.batch + self.by.odd

    def fixed(self, size: int) -> int:
        return size + self.by.odd


class Workload(NamedTuple):
    loss: Callable[[Model], Array]
    sgd: bool = False  # at a rate of 0.01; otherwise Adam with its defaults
    images: bool = False  # so that PyTorch has a second layout to try
    compiles: bool = True  # whether torch.compile takes it whole
