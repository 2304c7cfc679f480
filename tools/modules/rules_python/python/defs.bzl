"""Bazel's built-in Python rules, under the names that rules_python gives them."""

load(":built_in.bzl", "BUILT_IN")

PyInfo = BUILT_IN.PyInfo

def py_binary(**kwargs):
    native.py_binary(**kwargs)

def py_library(**kwargs):
    native.py_library(**kwargs)

def py_runtime(**kwargs):
    native.py_runtime(**kwargs)

def py_test(**kwargs):
    native.py_test(**kwargs)

def _py_runtime_pair_impl(ctx):
    return [platform_common.ToolchainInfo(
        py2_runtime = None,
        py3_runtime = ctx.attr.py3_runtime[PyRuntimeInfo],
    )]

py_runtime_pair = rule(
    implementation = _py_runtime_pair_impl,
    attrs = {"py2_runtime": attr.label(), "py3_runtime": attr.label()},
)
