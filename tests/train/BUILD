load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "train",
    srcs = glob(["*_test.c"]),
)
