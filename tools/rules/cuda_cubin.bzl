"""Compiles CUDA C++ to device code."""

load(":architectures.bzl", "ARCHITECTURE_ATTRS", "architectures_of")
load(":driver.bzl", "DRIVER_ATTRS", "run_driver")

visibility("//tools/...")

def _cuda_cubin_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".fatbin")
    headers = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )
    arguments = ctx.actions.args()
    arguments.add("--source", ctx.file.src)
    arguments.add("--output", output)
    arguments.add("--nvcc", ctx.file._nvcc)
    arguments.add("--host_compiler", ctx.file._host_compiler)
    arguments.add_all(architectures_of(ctx), format_each = "--architecture=%s")
    arguments.add(ctx.label.workspace_root or ".", format = "--include=%s")
    for folders in [headers.quote_includes, headers.includes, headers.system_includes]:
        arguments.add_all(folders, format_each = "--include=%s")
    arguments.add_all(headers.defines.to_list() + ctx.attr.defines, format_each = "--define=%s")
    arguments.add_all(ctx.attr.copts, format_each = "--option=%s")
    arguments.add("--fast_math" if ctx.attr.fast_math else "--nofast_math")
    inputs = [depset([ctx.file.src] + ctx.files.hdrs + ctx.files._compilers), headers.headers]
    run_driver(ctx, "cubin", arguments, inputs, [output], "CudaCubin")
    return [DefaultInfo(files = depset([output]))]

cuda_cubin = rule(
    implementation = _cuda_cubin_impl,
    doc = "Makes `NAME.fatbin`: a cubin for each architecture, and PTX for newer ones.",
    attrs = ARCHITECTURE_ATTRS | DRIVER_ATTRS | {
        "copts": attr.string_list(doc = "Further options for nvcc."),
        "defines": attr.string_list(doc = "Macros, as `NAME` or `NAME=VALUE`."),
        "deps": attr.label_list(doc = "Libraries whose headers it includes.", providers = [CcInfo]),
        "fast_math": attr.bool(doc = "Trades the accuracy of math functions for speed."),
        "hdrs": attr.label_list(doc = "Headers of its own.", allow_files = True),
        "src": attr.label(doc = "The source.", allow_single_file = [".cu"], mandatory = True),
        "_compilers": attr.label_list(default = ["@trtmc_cuda//:files", "@trtmc_gcc//:files"]),
        "_host_compiler": attr.label(default = "@trtmc_gcc//:compiler", allow_single_file = True),
        "_nvcc": attr.label(default = "@trtmc_cuda//:nvcc", allow_single_file = True),
    },
)
