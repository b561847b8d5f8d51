load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "COPTS", "tg_program")

package(default_visibility = ["//:__subpackages__"])

# What the training examples share: flags, data and checkpoints.
cc_library(
    name = "common",
    srcs = glob(["common/*.c"]),
    hdrs = glob(["common/*.h"]),
    copts = COPTS,
    linkstatic = True,
    deps = ["//:tapegrad"],
)

[
    tg_program(
        name = source[:-len(".c")],
        srcs = [source],
        deps = [":common"],
    )
    for source in glob(
        ["*.c"],
        exclude = ["verify_kernels.c"],
    )
]

# A Criterion suite, with Criterion's own `main`.
tg_program(
    name = "verify_kernels",
    srcs = ["verify_kernels.c"],
    deps = ["//third_party:criterion"],
)
