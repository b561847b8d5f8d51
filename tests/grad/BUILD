load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "grad",
    srcs = glob(["*_test.c*"]),
    deps = [
        "//tests/ops/cases",
        "//third_party:mpfr",
    ],
)
