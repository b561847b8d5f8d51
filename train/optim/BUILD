# Optimisers, schedules and gradient clipping.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "optim",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = [
        "//engine/support",
        "//grad",
    ],
)
