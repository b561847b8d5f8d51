load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "nn",
    srcs = glob(["*_test.c"]),
)
