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
