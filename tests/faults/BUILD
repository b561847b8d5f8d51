load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tools:rules.bzl", "COPTS", "tg_tests")

WRAPPED = [
    "aligned_alloc",
    "calloc",
    "csv_init",
    "free",
    "malloc",
    "realloc",
    "tgi_allocate",
    "tgi_arena_take",
    "tgi_keep",
    "tgi_pool_take",
    "tgi_pool_take_zeroed",
    "tgi_push_number",
    "tgi_scratch",
]

[
    cc_library(
        name = name,
        testonly = True,
        srcs = [name + ".c"],
        hdrs = [name + ".h"],
        copts = COPTS,
        linkopts = linkopts,
        linkstatic = True,
        visibility = ["//tests:__subpackages__"],
        deps = deps + ["//:internals"],
    )
    for name, linkopts, deps in [
        (
            "allocator",
            ["-Wl,--wrap=" + function for function in WRAPPED],
            [],
        ),
        (
            "model",
            [],
            [],
        ),
        (
            "random_calls",
            [],
            [
                "//tests/ops/cases",
                "//tests/support",
            ],
        ),
    ]
]

tg_tests(
    name = "allocations",
    srcs = ["allocations_test.c"],
    deps = [
        ":allocator",
        ":model",
        "//tests/ops/cases",
    ],
)

tg_tests(
    name = "misuse",
    srcs = ["random_calls_test.c"],
    deps = [":random_calls"],
)

cc_test(
    name = "planted_leak",
    srcs = ["planted_leak.c"],
    copts = COPTS,
    linkstatic = True,
    tags = ["manual"],
    deps = ["//tests/support"],
)

cc_test(
    name = "threads",
    srcs = ["threads.c"],
    copts = COPTS + ["-g1"],
    linkopts = ["-pthread"],
    linkstatic = True,
    deps = [
        ":model",
        "//tests/support",
    ],
)
