"""Lists the static archives behind a library, so that they can be merged into one."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def _archives(ctx):
    linker_inputs = ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
    parts = [part.pic_static_library or part.static_library for each in linker_inputs for part in each.libraries]
    return [DefaultInfo(files = depset(parts))]

archives = rule(implementation = _archives, attrs = {"library": attr.label(mandatory = True)})
