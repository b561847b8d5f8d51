load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "tg_tests")

cc_library(
    name = "zoo",
    testonly = True,
    textual_hdrs = ["zoo.h"],
)

tg_tests(
    name = "check",
    srcs = glob(["*_test.c*"]),
    deps = [
        ":zoo",
        "//tests/ops/cases",
    ],
)
