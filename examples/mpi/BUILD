load("//tools:rules.bzl", "tg_program")

tg_program(
    name = "mlp",
    srcs = ["mlp.c"],
    tags = ["manual"],
    deps = [
        "//examples:common",
        "//train/mpi",
    ],
)
