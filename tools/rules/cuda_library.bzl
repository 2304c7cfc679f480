"""Compiles CUDA C++ that has its own host code."""

load("@rules_cc//cc:defs.bzl", "cc_library")
load(":cuda_action.bzl", "CUDA_ATTRS", "run_cuda")

visibility("//tools/...")

def _cuda_object_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pic.o")
    run_cuda(ctx, "object", {}, output, "CudaObject", ctx.attr._packages)
    return [DefaultInfo(files = depset([output]))]

_cuda_object = rule(
    implementation = _cuda_object_impl,
    attrs = CUDA_ATTRS | {
        "src": attr.label(allow_single_file = [".cu"], mandatory = True),
        "_packages": attr.label_list(
            default = ["//tools/toolchains:nvcc", "//tools/toolchains:target_gcc", "@trtmc_runtime//:files", "@trtmc_tvm_ffi//:files"],
        ),
    },
)

def cuda_library(name, src, hdrs = [], deps = [], architectures = [], defines = [], copts = [], fast_math = False, **kwargs):
    """Makes a `cc_library` for `tvm_ffi_library`, from a file that launches its own kernels.

    Args:
      name: the library's name.
      src: a `.cu` file, which can include tvm-ffi's headers and CUDA's.
      hdrs: headers of its own.
      deps: libraries that it includes and links.
      architectures: such as 80 or 90a. Without it, `--cuda_architectures` decides.
      defines: macros, as `NAME` or `NAME=VALUE`.
      copts: further options for nvcc.
      fast_math: trades the accuracy of math functions for speed.
      **kwargs: attributes that every rule has, such as `visibility`.
    """
    _cuda_object(
        name = name + "_object",
        src = src,
        hdrs = hdrs,
        deps = deps,
        architectures = architectures,
        defines = defines,
        copts = copts,
        fast_math = fast_math,
        **(kwargs | {"visibility": ["//visibility:private"]})
    )
    cc_library(
        name = name,
        srcs = [name + "_object"],
        hdrs = hdrs,
        deps = [Label("//plugin/launcher:runtime")] + deps,
        alwayslink = True,
        **kwargs
    )
