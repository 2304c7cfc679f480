"""Checks a library's signatures, and writes the C source that carries them."""

load(":driver.bzl", "DRIVER_ATTRS", "run_driver")

visibility("private")

def _manifest_impl(ctx):
    source = ctx.actions.declare_file(ctx.label.name + ".c")
    request = {"output": source.path, "signatures": ctx.attr.signatures}
    request["searches"] = json.decode(ctx.attr.searches)
    request["compiled"] = ctx.file.compiled.path if ctx.file.compiled else None
    run_driver(ctx, "manifest", request, ctx.files.compiled, [source], "KernelManifest")
    return [DefaultInfo(files = depset([source]))]

manifest = rule(
    implementation = _manifest_impl,
    attrs = DRIVER_ATTRS | {
        "compiled": attr.label(allow_single_file = True),
        "searches": attr.string(),
        "signatures": attr.string_dict(),
    },
)
