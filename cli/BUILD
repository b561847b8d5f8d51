load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "COPTS", "tg_program")

READER = [
    "expression.c",
    "functions.c",
    "mistakes.c",
    "reader.h",
    "tokens.c",
]

READER_HEADERS = [
    "expression.h",
    "functions.h",
    "tokens.h",
]

cc_library(
    name = "expression",
    srcs = READER,
    hdrs = READER_HEADERS,
    copts = COPTS,
    linkstatic = True,
    visibility = ["//tests:__subpackages__"],
    deps = ["//:tapegrad"],
)

tg_program(
    name = "tapegrad",
    srcs = glob(
        ["*.c"],
        exclude = READER,
    ) + [
        "commands.h",
        "view.h",
    ],
    visibility = ["//visibility:public"],
    deps = [":expression"],
)
