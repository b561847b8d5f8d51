load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "elementwise",
    srcs = glob(["*_test.c"]),
)
