# Saving and loading a model, or a whole training run.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "checkpoint",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = [
        "//train/io",
        "//train/optim",
    ],
)
