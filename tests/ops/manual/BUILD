load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "manual",
    srcs = ["operations_test.c"],
    data = ["//:docs"],
    deps = [
        "//tests/accuracy:measure",
        "//tests/ops/cases",
    ],
)
