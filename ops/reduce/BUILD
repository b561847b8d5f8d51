# Operations along axes: sums, products, extremes, moments and softmax.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "reduce",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//ops/core"],
)
