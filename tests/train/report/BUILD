load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "report",
    srcs = glob(["*_test.c"]),
)
