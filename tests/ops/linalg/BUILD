load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "linalg",
    srcs = glob(["*_test.c"]),
)
