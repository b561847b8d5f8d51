load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "engine",
    srcs = glob(["*_test.c"]),
)
