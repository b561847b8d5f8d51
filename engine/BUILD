# The tape, its nodes and the reverse sweep, with memory, errors and threads. It knows no operation.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "engine",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//engine/support:__pkg__",
        "//ops/core:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//engine/simd",
        "//include",
        "//third_party:backtrace",
        "//third_party:math",
        "//third_party:threads",
    ],
)
