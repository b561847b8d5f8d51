load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "check",
    srcs = glob(["*_test.c"]),
    deps = ["//tests/ops/cases"],
)
