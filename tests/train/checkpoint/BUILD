load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "checkpoint",
    srcs = glob(["*_test.c"]),
    data = glob(["fixtures/*"]),
)
