# Charts and progress lines.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "report",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = [
        "//engine/support",
        "//grad/explain",
        "//train/io",
    ],
)
