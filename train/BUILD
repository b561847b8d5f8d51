# All that training needs beyond gradients.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "train",
    srcs = [],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//train/checkpoint",
        "//train/io",
        "//train/model",
        "//train/optim",
        "//train/report",
    ],
)
