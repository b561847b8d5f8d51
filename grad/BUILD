load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "grad",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//train:__pkg__",
    ],
    deps = ["//ops"],
)
