load("@rules_cc//cc:defs.bzl", "cc_library")

# The whole library. Its users see only include/.
cc_library(
    name = "tapegrad",
    visibility = ["//visibility:public"],
    deps = [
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
