# Layers, their initial values and parameters, and batches.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "model",
    srcs = glob(["*.c"]),
    visibility = [
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = [
        "//engine/support",
        "//grad",
    ],
)
