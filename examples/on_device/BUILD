load("//tools:rules.bzl", "tg_program")

# The other files are for the device: see `run`.
tg_program(
    name = "export",
    srcs = [
        "export.c",
        "task.h",
    ],
)
