# The gradient checker.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "check",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//grad",
        "//third_party:jansson",
    ],
)
