load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "examples",
    srcs = ["examples_test.c"],
    data = [
        "//examples:cnn",
        "//examples:first",
        "//examples:gpt",
        "//examples:lstm",
        "//examples:mlp",
        "//examples:tabular",
    ],
    deps = ["//examples:common"],
)

tg_tests(
    name = "derivative_examples",
    srcs = ["derivative_examples_test.c"],
    data = [
        "//examples:gaussian_process",
        "//examples:newton",
        "//examples:pinn",
        "//examples:verify_kernels",
    ],
)
