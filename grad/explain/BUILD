# tg_explain: the tape and its sweep as text, a graph or a page.

load("//tools:rules.bzl", "tg_library")

genrule(
    name = "embed_page",
    srcs = ["page/page.html"] + glob([
        "page/*.css",
        "page/*.js",
    ]),
    outs = ["page_bytes.c"],
    cmd = "$(location page/embed) $(location page/page.html) > $@",
    tools = ["page/embed"],
)

tg_library(
    name = "explain",
    srcs = glob(["*.c"]) + ["page_bytes.c"],
    hdrs = glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//train/report:__pkg__",
    ],
    deps = [
        "//engine/support",
        "//grad",
    ],
)
