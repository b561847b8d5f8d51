load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "COPTS", "tg_tests")

cc_library(
    name = "exported",
    testonly = True,
    srcs = ["exported.c"],
    hdrs = ["exported.h"],
    copts = COPTS,
    linkopts = ["-ldl"],
    linkstatic = True,
    deps = ["//tests/support"],
)

tg_tests(
    name = "export",
    srcs = glob(["*_test.c"]),
    deps = [
        ":exported",
        "//tests/faults:model",
        "//tests/ops/cases",
        "//tests/program:random_graph",
    ],
)
