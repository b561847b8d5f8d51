# Turns one elementwise rule into kernels and tape operations.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "rule",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//ops/core"],
)
