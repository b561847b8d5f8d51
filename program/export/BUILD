# Writing a program as plain C.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "export",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//engine/support",
        "//program",
    ],
)
