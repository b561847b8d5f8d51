# Data-parallel training over MPI.

load("//tools:rules.bzl", "tg_library")

# Optional: "manual" keeps it out of //..., so the rest builds without MPI.
tg_library(
    name = "mpi",
    srcs = glob(["*.c"]),
    tags = ["manual"],
    visibility = ["//visibility:public"],
    deps = [
        "//:tapegrad",
        "@mpi",
    ],
)
