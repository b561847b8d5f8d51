# What several packages above the engine share: checks on options, escaping for markup, and replacing files.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "support",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//grad:__subpackages__",
        "//program:__subpackages__",
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = ["//engine"],
)
