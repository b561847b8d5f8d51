# Operations that move, pick or repeat elements.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "shape",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//ops/core",
        "//ops/linalg",
    ],
)
