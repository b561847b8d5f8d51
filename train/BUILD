load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "train",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//grad",
        "//third_party:csv",
        "//third_party:jansson",
        "//third_party:lbfgs",
        "//third_party:zlib",
    ],
)
