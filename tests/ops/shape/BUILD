load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "shape",
    srcs = glob(["*_test.c"]),
    deps = ["//tests/ops/cases"],
)
