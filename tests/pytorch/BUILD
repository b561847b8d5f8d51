load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools:rules.bzl", "COPTS")

# tapegrad's half of tools/compare-pytorch.
cc_binary(
    name = "dump",
    testonly = True,
    srcs = ["dump.c"],
    copts = COPTS,
    deps = [
        "//grad",
        "//tests/ops/cases",
    ],
)
