"""The attributes and the action of every rule that compiles CUDA C++."""

load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_common")
load(":architectures.bzl", "ARCHITECTURE_ATTRS", "architectures_of")
load(":driver.bzl", "DRIVER_ATTRS", "run_driver")

visibility("private")

CUDA_ATTRS = ARCHITECTURE_ATTRS | DRIVER_ATTRS | {
    "copts": attr.string_list(doc = "Further options for the CUDA compiler."),
    "cuda_version": attr.string(
        doc = "12 or 13. Without it, `--cuda_version` decides, as it does for all host code.",
        values = ["", "12", "13"],
    ),
    "defines": attr.string_list(doc = "Macros, as `NAME` or `NAME=VALUE`."),
    "deps": attr.label_list(doc = "Libraries whose headers it includes.", providers = [CcInfo]),
    "fast_math": attr.bool(doc = "Trades the accuracy of math functions for speed."),
    "hdrs": attr.label_list(doc = "Headers of its own.", allow_files = True),
}

# The `files` of the pinned groups that have a host compiler, or a whole toolkit.
_COMPILERS = {
    "trtmc_gcc": "/root/bin/x86_64-conda-linux-gnu-g++",
    "trtmc_gcc_aarch64": "/root/bin/aarch64-conda-linux-gnu-g++",
}
_TOOLKITS = {"trtmc_cuda_12": "/root"}

def _path_among(packages, paths):
    for root in [each.label.workspace_root for each in packages]:
        for name, path in paths.items():
            if root.endswith(name):
                return root + path
    return None

def run_cuda(ctx, command, request, output, mnemonic, packages, modules = []):
    """As run_driver, for `src` or `srcs`, and CUDA_ATTRS.

    Args:
      ctx: the context of a rule with those attributes.
      command: the command's name.
      request: its further arguments.
      output: the file that it writes.
      mnemonic: the action's.
      packages: those of its compiler.
      modules: the files that a script imports.
    """
    headers = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )
    root = ctx.label.workspace_root
    folders = depset(
        [root or ".", "/".join([ctx.bin_dir.path] + ([root] if root else []))],
        transitive = [headers.quote_includes, headers.includes, headers.system_includes],
        order = "preorder",
    )
    request = request | {
        "architectures": architectures_of(ctx),
        "defines": headers.defines.to_list() + ctx.attr.defines,
        "fast_math": ctx.attr.fast_math,
        "host_compiler": _path_among(packages, _COMPILERS),
        "includes": folders.to_list(),
        "options": ctx.attr.copts,
        "output": output.path,
        "toolkit": _path_among(packages, _TOOLKITS),
    }
    sources = ctx.files.srcs if hasattr(ctx.files, "srcs") else [ctx.file.src]
    request["sources"] = [each.path for each in sources]
    included = depset(ctx.files.hdrs, transitive = [headers.headers])
    run_driver(ctx, command, request, sources + modules, [output], mnemonic, packages, included)
