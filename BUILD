load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:interface.bzl", "interface")

# The whole library. Its users see only include/: any other header of ours is an error.
interface(
    name = "tapegrad",
    headers = "//include",
    library = ":internals",
    visibility = ["//visibility:public"],
)

# The same with all its headers, for tests.
cc_library(
    name = "internals",
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//grad/check",
        "//grad/explain",
        "//include",
        "//program/export",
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
