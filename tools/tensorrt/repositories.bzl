"""The TensorRT that examples and tests use, and the optional SDK headers."""

load("//tools/pins:repository.bzl", "run_host_python")

_ALIAS = """alias(
    name = "packages",
    actual = "@trtmc_{}//:packages",
    visibility = ["//visibility:public"],
)
"""

def _selected_tensorrt_impl(ctx):
    setting = ctx.getenv("TRTMC_TENSORRT") or "auto"
    group = run_host_python(ctx, Label(":choose.py"), setting, "root", ctx.attr.python).strip()
    if group:
        ctx.file("BUILD.bazel", _ALIAS.format(group))
    else:
        ctx.template("BUILD.bazel", Label("//tools/pins:wheels.BUILD"))

# `local`: the answer depends on the machine, so each new Bazel server asks again.
selected_tensorrt = repository_rule(
    implementation = _selected_tensorrt_impl,
    attrs = {"python": attr.string(doc = "The version that imports it.", mandatory = True)},
    local = True,
)

def _tensorrt_sdk_impl(ctx):
    setting = ctx.getenv("TRTMC_TENSORRT_INCLUDE", "")
    folder = ctx.path(setting)
    if not setting.startswith("/") or not folder.get_child("NvInferRuntime.h").exists:
        fail("Set TRTMC_TENSORRT_INCLUDE to the absolute path of the folder that holds " +
             "NvInferRuntime.h; it is " + repr(setting))
    for header in folder.readdir():
        if header.basename.startswith("Nv"):
            # A link could point where the sandbox does not reach.
            ctx.file("include/" + header.basename, ctx.read(header), legacy_utf8 = False)
    ctx.template("BUILD.bazel", Label(":sdk.BUILD"))

tensorrt_sdk = repository_rule(implementation = _tensorrt_sdk_impl, local = True)
