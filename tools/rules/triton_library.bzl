"""Compiles a Triton kernel ahead of time."""

load(":architectures.bzl", "ARCHITECTURE_ATTRS", "architectures_of")
load(":driver.bzl", "DRIVER_ATTRS", "LAUNCHER_ATTRS", "run_driver", "search_items")
load(":toolkits.bzl", "triton_packages")

visibility("//tools/...")

def _triton_library_impl(ctx):
    request = json.decode(ctx.attr.launch) | {
        "architectures": architectures_of(ctx),
        "output": ctx.outputs.out.path,
        "source": ctx.file.src.path,
    }
    inputs = [ctx.file.src] + ctx.files.modules
    run_driver(ctx, "triton", request, inputs, [ctx.outputs.out], "Triton", ctx.attr.packages)
    files = depset([ctx.outputs.out])
    return [DefaultInfo(files = files, runfiles = ctx.runfiles(transitive_files = files))]

_triton_library = rule(
    implementation = _triton_library_impl,
    attrs = ARCHITECTURE_ATTRS | DRIVER_ATTRS | LAUNCHER_ATTRS | {
        "launch": attr.string(),
        "modules": attr.label_list(allow_files = [".py"]),
        "out": attr.output(),
        "src": attr.label(allow_single_file = [".py"], mandatory = True),
        "packages": attr.label_list(),
    },
)

def triton_library(name, src, signature, grid, constants = {}, num_warps = 4, num_stages = None, kernel = None, function = "run", modules = [], architectures = [], search = None, line_info = False, **kwargs):
    """Makes `NAME.so` from a `triton.jit` function. It needs neither Python nor Triton to run.

    Args:
      name: the library's name.
      src: the script.
      signature: the kernel's. Its `call(...)` lists the function's parameters but the constants.
      grid: one to three expressions of the signature's dimensions and the constants.
      constants: the value of each `tl.constexpr` parameter, or a formula of sizes.
      num_warps: Triton's.
      num_stages: Triton's.
      kernel: the function's name; by default, the only one that no other calls.
      function: the library's name for it.
      modules: the files beside the script that it imports.
      architectures: such as 80 or 90. Without it, `--cuda_architectures` decides.
      search: a dict with the keywords of `trtmc.autotune.search`, in place of a decorator.
      line_info: lets Nsight and Compute Sanitizer show the source.
      **kwargs: attributes that every rule has, such as `visibility`.
    """
    _triton_library(
        name = name,
        src = src,
        out = name + ".so",
        modules = modules,
        packages = triton_packages(),
        architectures = architectures,
        launch = json.encode({
            "constants": constants,
            "function": function,
            "grid": grid,
            "kernel": kernel,
            "line_info": line_info,
            "num_stages": num_stages,
            "num_warps": num_warps,
            "search": search_items(search),
            "signature": signature,
        }),
        **kwargs
    )
