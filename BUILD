load("@rules_cc//cc:defs.bzl", "cc_library")

# The whole library. Its users see only include/.
cc_library(
    name = "tapegrad",
    visibility = ["//visibility:public"],
    deps = [
        "//grad/check",
        "//grad/explain",
        "//include",
        "//train",
    ],
)

filegroup(
    name = "docs",
    srcs = glob([
        "*.md",
        "docs/*.md",
    ]),
    visibility = ["//tests:__subpackages__"],
)
