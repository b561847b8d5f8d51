# The library as a guest: it must not slow, hang or end the process that hosts it.

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tools:rules.bzl", "COPTS", "tg_tests")

cc_library(
    name = "child",
    testonly = True,
    hdrs = ["child.h"],
    linkopts = ["-ldl"],
)

tg_tests(
    name = "process",
    srcs = glob(["*_test.c*"]),
    data = ["//packaging:libtapegrad.so"],
    deps = [":child"],
)

# lapack_test meets the system's choice, which is OpenBLAS where that is installed. This one meets the reference build.
cc_test(
    name = "reference_lapack_test",
    srcs = ["lapack_test.c"],
    copts = COPTS,
    data = ["//packaging:libtapegrad.so"],
    env = {"LD_LIBRARY_PATH": ":".join([
        "/usr/lib/%s-linux-gnu/%s" % (machine, library)
        for machine in [
            "aarch64",
            "x86_64",
        ]
        for library in [
            "blas",
            "lapack",
        ]
    ])},
    linkstatic = True,
    deps = [
        ":child",
        "//tests/support",
    ],
)
