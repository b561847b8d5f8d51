# Programs: tracing a function, planning its steps and their memory, and running them.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "program",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//program:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//grad"],
)
