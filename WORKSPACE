workspace(name = "tapegrad")

load("//third_party:stand_ins.bzl", "stand_ins")
load("//train/mpi:repository.bzl", "system_mpi")

stand_ins("third_party/bazel")

system_mpi(name = "mpi")
