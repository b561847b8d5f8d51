# The vector vocabulary: a header for each instruction set, and the functions built on them.

load("@rules_cc//cc:defs.bzl", "cc_library")

# These headers compile only inside an instance, which defines ISA and REAL_BITS.
cc_library(
    name = "simd",
    textual_hdrs = glob(["*.h"]),
    visibility = ["//engine:__pkg__"],
    deps = ["//third_party:sleef"],
)
