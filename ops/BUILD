# All the operations. Gradient rules call across families, so they link as one.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "ops",
    srcs = [],
    visibility = [
        "//grad:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//ops/core",
        "//ops/elementwise",
        "//ops/linalg",
        "//ops/nn",
        "//ops/reduce",
        "//ops/rule",
        "//ops/shape",
    ],
)
