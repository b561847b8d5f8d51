load("//tools:rules.bzl", "tg_program")

tg_program(
    name = "pages",
    srcs = ["pages.c"],
)
