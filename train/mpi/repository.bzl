"""The system's MPI, as pkg-config describes it. It is looked for only when a target needs it."""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "mpi",
    hdrs = glob(["include*/**/*.h"]),
    includes = {includes},
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _ask(context, option):
    # Debian's name for whichever MPI is chosen, then Open MPI's and MPICH's own.
    for package in ["mpi-c", "ompi-c", "mpich"]:
        result = context.execute(["pkg-config", option, package])
        if result.return_code == 0:
            return [word for word in result.stdout.strip().split(" ") if word]
    fail("pkg-config knows no MPI. On Debian, install libopenmpi-dev and openmpi-bin.")

def _system_mpi(context):
    includes = []
    for flag in _ask(context, "--cflags-only-I"):
        includes.append("include%d" % len(includes))
        context.symlink(flag[len("-I"):], includes[-1])
    context.file("BUILD", _BUILD.format(includes = includes, linkopts = _ask(context, "--libs")))

system_mpi = repository_rule(implementation = _system_mpi, environ = ["PKG_CONFIG_PATH"], local = True)
