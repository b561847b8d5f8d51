load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "COPTS", "tg_tests")

cc_library(
    name = "random_graph",
    testonly = True,
    srcs = ["random_graph.c"],
    hdrs = ["random_graph.h"],
    copts = COPTS,
    linkstatic = True,
    visibility = ["//tests:__subpackages__"],
    deps = ["//include"],
)

tg_tests(
    name = "program",
    srcs = glob(["*_test.c"]),
    deps = [
        ":random_graph",
        "//tests/faults:model",
        "//tests/ops/cases",
    ],
)
