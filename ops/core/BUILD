# What every family of operations stands on: the registry, type promotion, axes and broadcasting.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "core",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//engine"],
)
