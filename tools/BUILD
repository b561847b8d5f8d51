package(default_visibility = ["//:__subpackages__"])

config_setting(
    name = "x86_64",
    values = {"cpu": "k8"},
)

config_setting(
    name = "aarch64",
    values = {"cpu": "aarch64"},
)

# tests/emulated/run swaps the compiler for a cross one, while Bazel still takes the target to be its own machine.
config_setting(
    name = "aarch64_from_x86_64",
    values = {
        "cpu": "k8",
        "define": "cross=aarch64",
    },
)

config_setting(
    name = "x86_64_without_avx512",
    values = {
        "cpu": "k8",
        "define": "avx512=off",
    },
)
