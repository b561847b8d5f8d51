"""How tapegrad's libraries, programs and tests are compiled."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

COPTS = [
    "-std=c11",
    "-D_XOPEN_SOURCE=700",
    "-Wall",
    "-Wextra",
    "-Wshadow",
    "-Wvla",
    "-Wno-missing-field-initializers",  # leaving a field out is how a struct asks for its default
    "-fexceptions",  # so that cleanups run when a C++ exception passes through
    "-ffp-contract=off",  # a multiply and an add are fused only where the code says so
]

_LIBRARY_COPTS = COPTS + ["-fvisibility=hidden", "-fno-math-errno", "-fno-semantic-interposition"]

# A sanitizer makes the same checks in a fifth of the compile time if a kernel's helpers are not forced inline. Outside
# the kernels they must be, since some take their caller's return address.
_KERNEL_COPTS = _LIBRARY_COPTS + select({
    "//conditions:default": ["-O2"],  # in any mode: at -Og, gcc cannot inline a rule that is passed as an argument
    "//tools:instrumented": ["-Dalways_inline=unused"],
})

# Instruction set: compiler flags. engine/simd/dispatch.h has the same list.
_INSTRUCTION_SETS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mfma"],
    "neon": [],
    "portable": [],
}

_BUILT_FOR = {
    "//conditions:default": ["portable"],
    "//tools:aarch64": ["portable", "neon"],
    "//tools:aarch64_from_x86_64": ["portable", "neon"],
    "//tools:x86_64": ["portable", "avx2", "avx512"],
    "//tools:x86_64_without_avx512": ["portable", "avx2"],
}

def _where_built(isa, sources):
    return select({target: sources if isa in built else [] for target, built in _BUILT_FOR.items()})

def tg_library(name, srcs, hdrs = [], deps = [], copts = [], **attributes):
    """A part of the library.

    Every source is compiled once. One named *.simd.c is also compiled for f32 and f64 on each instruction set.

    Args:
      name: the target's name.
      srcs: C sources.
      hdrs: headers.
      deps: libraries.
      copts: further compiler flags.
      **attributes: passed to the cc_library.
    """
    kernels = [source for source in srcs if source.endswith(".simd.c")]
    instances = []
    for isa, flags in _INSTRUCTION_SETS.items() if kernels else []:
        for bits in [32, 64]:
            instance = "%s_%s_f%d" % (name, isa, bits)
            cc_library(
                name = instance,
                srcs = _where_built(isa, kernels + hdrs),
                copts = _KERNEL_COPTS + copts + flags + [
                    "-DISA=" + isa,
                    "-DISA_" + isa.upper(),
                    "-DREAL_BITS=%d" % bits,
                ],
                linkstatic = True,
                visibility = ["//visibility:private"],
                deps = deps,
                alwayslink = True,
            )
            instances.append(instance)

    # Operations register themselves, so the linker must keep objects that nothing names.
    cc_library(
        name = name,
        srcs = srcs,
        hdrs = hdrs,
        copts = _LIBRARY_COPTS + copts,
        linkstatic = True,
        deps = deps + instances,
        alwayslink = True,
        **attributes
    )

def tg_program(name, srcs, deps = [], copts = [], **attributes):
    """A program written against the public interface."""
    cc_binary(name = name, srcs = srcs, copts = COPTS + copts, deps = deps + ["//:tapegrad"], **attributes)

def tg_tests(name, srcs, deps = [], copts = [], linkopts = [], **attributes):
    """One Criterion program for each source, in C or C++, and a suite `name` of them all.

    Args:
      name: the suite's name.
      srcs: *.c and *.cpp sources.
      deps: libraries.
      copts: further compiler flags.
      linkopts: further linker flags.
      **attributes: passed to each cc_test.
    """
    tests = []
    for source in srcs:
        test, _, extension = source.rpartition(".")
        is_cpp = extension == "cpp"
        flags = ["-std=c++17" if is_cpp and flag == "-std=c11" else flag for flag in COPTS]
        cc_test(
            name = test,
            srcs = [source],
            copts = flags + ["-g1"] + copts,  # errors and reports then give the test's own lines
            linkopts = linkopts + (["-lstdc++"] if is_cpp else []),
            linkstatic = True,
            deps = deps + ["//tests/support"],
            **attributes
        )
        tests.append(test)
    native.test_suite(name = name, tests = tests)
