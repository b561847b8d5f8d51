workspace(name = "tapegrad")

# Debian's Bazel 4 would download these three. Local stand-ins keep the build offline.
local_repository(
    name = "rules_cc",
    path = "third_party/bazel/rules_cc",
)

local_repository(
    name = "rules_java",
    path = "third_party/bazel/rules_java",
)

local_repository(
    name = "remote_coverage_tools",
    path = "third_party/bazel/remote_coverage_tools",
)

load("//train/mpi:repository.bzl", "system_mpi")

system_mpi(name = "mpi")
