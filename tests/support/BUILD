load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "COPTS")

cc_library(
    name = "support",
    testonly = True,
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    copts = COPTS,
    linkstatic = True,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:internals",
        "//tests/runner",
    ],
)
