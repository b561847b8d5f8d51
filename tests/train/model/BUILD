load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "model",
    srcs = glob(["*_test.c"]),
)
