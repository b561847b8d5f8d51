# The operations of neural networks: convolution, pooling, attention, recurrence, normalisation and losses.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "nn",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//ops/core",
        "//ops/linalg",
        "//ops/reduce",
        "//ops/rule",
    ],
)
