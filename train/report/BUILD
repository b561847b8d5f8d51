# Charts and progress lines.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "report",
    srcs = glob(["*.c"]),
    visibility = [
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = [
        "//engine/support",
        "//train/io",
    ],
)
