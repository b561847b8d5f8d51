load("@rules_cc//cc:defs.bzl", "cc_binary")
load(":archives.bzl", "archives")

# The soname ends in the first number of TG_VERSION, which rises when a public struct grows.
genrule(
    name = "soname",
    srcs = ["//include:headers"],
    outs = ["soname.flags"],
    cmd = "sed -n 's/^#define TG_VERSION .\\([0-9]*\\).*/-soname=libtapegrad.so.\\1/p' $(SRCS) > $@",
)

cc_binary(
    name = "libtapegrad.so",
    additional_linker_inputs = ["soname.flags"],
    linkopts = [
        "-Wl,@$(location soname.flags)",
        "-Wl,--version-script,$(location exports.lds)",
    ],
    linkshared = True,
    visibility = ["//tests/process:__pkg__"],
    deps = [
        "exports.lds",
        "//:tapegrad",
    ],
)

archives(
    name = "parts",
    library = "//:tapegrad",
)

# One object, so that the registry is linked whole and internal names cannot clash with a user's.
genrule(
    name = "static",
    srcs = [":parts"],
    outs = ["libtapegrad.a"],
    cmd = " && ".join([
        "$(CC) -r -nostdlib -o $(@D)/tapegrad.o -Wl,--whole-archive $(SRCS)",
        "$(OBJCOPY) --wildcard --keep-global-symbol='tg_*' $(@D)/tapegrad.o",
        "$(AR) rcsD $@ $(@D)/tapegrad.o",
    ]),
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
)
