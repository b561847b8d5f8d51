load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "optim",
    srcs = glob(["*_test.c*"]),
    deps = ["//third_party:mpfr"],
)
