load("//tools:rules.bzl", "tg_program")

# tests/peers/run gives it to weights.py.
tg_program(
    name = "weights",
    srcs = ["weights.c"],
)
