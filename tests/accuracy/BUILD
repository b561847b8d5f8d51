load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tools:rules.bzl", "COPTS", "tg_tests")

# Measures elementwise operations against MPFR.
cc_library(
    name = "measure",
    testonly = True,
    srcs = [
        "exact.c",
        "measure.c",
        "points.c",
        "subjects.c",
    ],
    hdrs = glob(["*.h"]),
    copts = COPTS,
    linkstatic = True,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//engine",
        "//grad",
        "//ops",
        "//third_party:mpfr",
    ],
)

cc_binary(
    name = "report",
    testonly = True,
    srcs = ["report.c"],
    copts = COPTS,
    deps = [":measure"],
)

tg_tests(
    name = "accuracy",
    srcs = glob(["*_test.c"]),
    deps = [":measure"],
)
