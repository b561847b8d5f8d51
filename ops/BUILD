load("//tools:rules.bzl", "tg_library")

tg_library(
    name = "ops",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//grad:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//engine",
        "//third_party:blis",
    ],
)
