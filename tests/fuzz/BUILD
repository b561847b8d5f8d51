load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tools:rules.bzl", "COPTS", "tg_tests")

cc_library(
    name = "targets",
    testonly = True,
    srcs = ["targets.c"],
    hdrs = ["targets.h"],
    copts = COPTS,
    linkstatic = True,
    deps = [
        "//:internals",
        "//cli:expression",
    ],
)

# Needs clang: see tools/fuzz.
cc_binary(
    name = "fuzzer",
    testonly = True,
    srcs = ["fuzzer.c"],
    copts = COPTS,
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":targets"],
)

tg_tests(
    name = "fuzz",
    srcs = ["replay_test.c"],
    data = glob(["inputs/**"]),
    deps = [":targets"],
)
