load("//tools:rules.bzl", "tg_program")

tg_program(
    name = "workloads",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
)
