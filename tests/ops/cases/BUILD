load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "COPTS")

# The test inputs of every operation. Each file registers its own.
cc_library(
    name = "cases",
    testonly = True,
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    copts = COPTS,
    linkstatic = True,
    visibility = ["//tests:__subpackages__"],
    deps = ["//ops"],
    alwayslink = True,
)
