load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "tg_tests")

cc_library(
    name = "csv_reading",
    testonly = True,
    hdrs = ["csv_reading.h"],
)

tg_tests(
    name = "io",
    srcs = glob(["*_test.c"]),
    deps = [":csv_reading"],
)
