load("//tools:rules.bzl", "tg_tests")

tg_tests(
    name = "cli",
    srcs = glob(["*_test.c"]),
    data = [
        "//:docs",
        "//cli:tapegrad",
    ],
    deps = [
        "//cli:expression",
        "//tests/grad/explain:explained",
    ],
)
