# Matrix products and linear algebra.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "linalg",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//ops/core",
        "//third_party:dl",
    ],
)
