"""Compiles CUDA C++ to device code."""

load(":cuda_action.bzl", "CUDA_ATTRS", "run_cuda")
load(":toolkits.bzl", "nvcc_packages")

visibility("//tools/...")

def _cuda_cubin_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".fatbin")
    run_cuda(ctx, "cubin", {}, output, "CudaCubin", ctx.attr._packages)
    return [DefaultInfo(files = depset([output]))]

cuda_cubin = rule(
    implementation = _cuda_cubin_impl,
    doc = "Makes `NAME.fatbin`: a cubin for each architecture, and PTX for newer ones.",
    attrs = CUDA_ATTRS | {
        "src": attr.label(doc = "The source.", allow_single_file = [".cu"], mandatory = True),
        "_packages": attr.label_list(default = nvcc_packages),
    },
)
