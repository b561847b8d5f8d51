load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "reduce",
    srcs = glob(["*_test.c"]),
)
