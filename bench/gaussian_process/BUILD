# A Gaussian process's likelihood and gradient, beside PyTorch's.

load("//tools:rules.bzl", "tg_program")

tg_program(
    name = "likelihood",
    srcs = ["likelihood.c"],
)
