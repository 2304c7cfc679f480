"""Checks a library's signatures, and writes the C source that carries them."""

load(":driver.bzl", "DRIVER_ATTRS", "run_driver")

visibility("private")

def _manifest_impl(ctx):
    signatures = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(signatures, json.encode(ctx.attr.signatures))
    source = ctx.actions.declare_file(ctx.label.name + ".c")
    arguments = ctx.actions.args().add("--source", signatures).add("--output", source)
    run_driver(ctx, "manifest", arguments, [depset([signatures])], [source], "KernelManifest")
    return [DefaultInfo(files = depset([source]))]

manifest = rule(
    implementation = _manifest_impl,
    attrs = DRIVER_ATTRS | {"signatures": attr.string_dict()},
)
