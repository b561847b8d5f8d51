# Reading and writing files of tensors: safetensors, NPY, IDX and CSV.

load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "io",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = [
        "//engine/support",
        "//grad",
        "//third_party:csv",
        "//third_party:jansson",
        "//third_party:zlib",
    ],
)
