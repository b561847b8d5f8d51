package(default_visibility = ["//:__subpackages__"])

config_setting(
    name = "x86_64",
    constraint_values = ["@platforms//cpu:x86_64"],
)

config_setting(
    name = "aarch64",
    constraint_values = ["@platforms//cpu:aarch64"],
)

# tests/emulated/run swaps the compiler for a cross one, while Bazel still takes the target to be its own machine.
config_setting(
    name = "aarch64_from_x86_64",
    constraint_values = ["@platforms//cpu:x86_64"],
    define_values = {"cross": "aarch64"},
)

config_setting(
    name = "x86_64_without_avx512",
    constraint_values = ["@platforms//cpu:x86_64"],
    define_values = {"avx512": "off"},
)

config_setting(
    name = "instrumented",
    define_values = {"instrumented": "true"},
)
