# The recorded sweep and what stands on it: higher derivatives and users' operations.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "grad",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//grad:__subpackages__",
        "//program:__subpackages__",
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = ["//ops"],
)
