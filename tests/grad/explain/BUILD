load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "COPTS", "tg_tests")

cc_library(
    name = "explained",
    testonly = True,
    srcs = ["explained.c"],
    hdrs = ["explained.h"],
    copts = COPTS,
    linkstatic = True,
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support"],
)

tg_tests(
    name = "explain",
    srcs = glob(["*_test.c"]),
    deps = [
        ":explained",
        "//tests/ops/cases",
        "//third_party:jansson",
    ],
)
