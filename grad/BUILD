load("//tools:rules.bzl", "tg_library")

genrule(
    name = "embed_explain_page",
    srcs = ["explain_page/page.html"] + glob([
        "explain_page/*.css",
        "explain_page/*.js",
    ]),
    outs = ["explain_page_bytes.c"],
    cmd = "$(location explain_page/embed) $(location explain_page/page.html) > $@",
    tools = ["explain_page/embed"],
)

tg_library(
    name = "grad",
    srcs = glob(["*.c"]) + ["explain_page_bytes.c"],
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//train:__pkg__",
    ],
    deps = ["//ops"],
)
