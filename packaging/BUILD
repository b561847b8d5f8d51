load("@rules_cc//cc:defs.bzl", "cc_binary")
load(":archives.bzl", "archives")

# The number in the soname rises when a public struct grows.
cc_binary(
    name = "libtapegrad.so.1",
    linkopts = [
        "-Wl,-soname,libtapegrad.so.1",
        "-Wl,--version-script,$(location exports.lds)",
    ],
    linkshared = True,
    deps = [
        "exports.lds",
        "//:tapegrad",
    ],
)

archives(
    name = "parts",
    library = "//:tapegrad",
)

# One object, so that the registry is linked whole and internal names cannot clash with a user's. libbacktrace goes
# inside, since it lives in GCC's own folder.
genrule(
    name = "static",
    srcs = [":parts"],
    outs = ["libtapegrad.a"],
    cmd = " && ".join([
        "$(CC) -r -nostdlib -o $(@D)/tapegrad.o -Wl,--whole-archive $(SRCS) -Wl,--no-whole-archive -lbacktrace",
        "$(OBJCOPY) --wildcard --keep-global-symbol='tg_*' $(@D)/tapegrad.o",
        "$(AR) rcsD $@ $(@D)/tapegrad.o",
    ]),
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
)
