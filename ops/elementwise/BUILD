# Elementwise operations, each value beside its slope.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "elementwise",
    srcs = glob(["*.c"]),
    visibility = [
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//ops/rule"],
)
