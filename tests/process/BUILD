# The library as a guest: it must not slow, hang or end the process that hosts it.

load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "process",
    srcs = glob(["*_test.c*"]),
    data = ["//packaging:libtapegrad.so"],
    linkopts = ["-ldl"],
)
