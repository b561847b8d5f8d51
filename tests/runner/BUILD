load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "COPTS")

config_setting(
    name = "in_process",
    define_values = {"runner": "in_process"},
)

# The `main` of every Criterion test program.
cc_library(
    name = "runner",
    testonly = True,
    srcs = select({
        ":in_process": ["in_process.c"],
        "//conditions:default": ["main.c"],
    }),
    copts = COPTS,
    linkstatic = True,
    visibility = ["//tests:__subpackages__"],
    deps = select({
        ":in_process": [],
        "//conditions:default": ["//third_party:criterion"],
    }),
)
