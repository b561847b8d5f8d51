"""A library whose users link all of it but can include only its public headers."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def _interface(ctx):
    return [CcInfo(
        compilation_context = ctx.attr.headers[CcInfo].compilation_context,
        linking_context = ctx.attr.library[CcInfo].linking_context,
    )]

interface = rule(
    implementation = _interface,
    attrs = {
        "headers": attr.label(mandatory = True, providers = [CcInfo]),
        "library": attr.label(mandatory = True, providers = [CcInfo]),
    },
)
