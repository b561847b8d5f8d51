load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "io",
    srcs = glob(["*_test.c"]),
)
