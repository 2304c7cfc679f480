"""Checks a library's signatures, and writes the C source that carries them."""

load(":driver.bzl", "DRIVER_ATTRS", "run_driver")

visibility("private")

def _manifest_impl(ctx):
    source = ctx.actions.declare_file(ctx.label.name + ".c")
    request = {"output": source.path, "signatures": ctx.attr.signatures}
    run_driver(ctx, "manifest", request, [], [source], "KernelManifest")
    return [DefaultInfo(files = depset([source]))]

manifest = rule(
    implementation = _manifest_impl,
    attrs = DRIVER_ATTRS | {"signatures": attr.string_dict()},
)
