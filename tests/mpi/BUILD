load("//tools:rules.bzl", "tg_program")

# tests/mpi/run starts it under mpirun.
tg_program(
    name = "replicas_check",
    srcs = ["replicas_check.c"],
    tags = ["manual"],
    deps = ["//train/mpi"],
)
