load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//:__subpackages__"])

filegroup(
    name = "headers",
    srcs = glob(["**/*.h"]),
)

cc_library(
    name = "include",
    hdrs = [":headers"],
    includes = ["."],
)
