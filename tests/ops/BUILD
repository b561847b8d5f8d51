load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "ops",
    srcs = glob(["*_test.c"]),
    data = ["//include:headers"],
    deps = [
        "//grad",
        "//tests/ops/cases",
    ],
)
