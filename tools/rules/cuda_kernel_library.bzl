"""Makes a library from a plain `__global__` kernel."""

load(":cuda_action.bzl", "CUDA_ATTRS", "run_cuda")
load(":driver.bzl", "LAUNCHER_ATTRS", "search_items")
load(":toolkits.bzl", "nvcc_packages", "nvrtc_packages")

visibility("//tools/...")

def _plain_library_impl(ctx):
    request = json.decode(ctx.attr.launch)
    run_cuda(ctx, "plain", request, ctx.outputs.out, "PlainKernel", ctx.attr.packages)
    files = depset([ctx.outputs.out])
    return [DefaultInfo(files = files, runfiles = ctx.runfiles(transitive_files = files))]

_plain_library = rule(
    implementation = _plain_library_impl,
    attrs = CUDA_ATTRS | LAUNCHER_ATTRS | {
        "launch": attr.string(),
        "out": attr.output(),
        "packages": attr.label_list(),
        "src": attr.label(allow_single_file = [".cu", ".cubin", ".fatbin", ".ptx"], mandatory = True),
    },
)

def cuda_kernel_library(name, src, signature, grid, block, cluster = None, shared_memory = 0, kernel = None, function = "run", compiler = "nvcc", search = None, dependent_launch = False, **kwargs):
    """Makes `NAME.so` from a `__global__` function, with no host code.

    Args:
      name: the library's name.
      src: a `.cu` file, a `cuda_cubin`, or a cubin, fatbin or PTX file.
      signature: the kernel's. Its `call(...)` lists the function's parameters.
      grid: one to three expressions of the signature's dimensions.
      block: the same.
      cluster: the same, for architecture 90 or newer.
      shared_memory: an expression for the dynamic part, in bytes.
      kernel: the function, such as `scale<T, 4>`; by default, the only one.
      function: the library's name for it.
      compiler: `nvcc` or `nvrtc`.
      search: a dict with the keywords of `trtmc.autotune.search`.
      dependent_launch: it may start before the kernel before it ends, and waits for that itself.
      **kwargs: the other attributes of `cuda_cubin`, and those that every rule has.
    """
    if compiler not in ["nvcc", "nvrtc"]:
        fail("cuda_kernel_library: the compiler is {}; use nvcc or nvrtc".format(repr(compiler)))
    _plain_library(
        name = name,
        src = src,
        out = name + ".so",
        packages = (nvcc_packages if compiler == "nvcc" else nvrtc_packages)(kwargs.get("cuda_version", "")),
        launch = json.encode({
            "block": block,
            "cluster": cluster,
            "compiler": compiler,
            "dependent_launch": dependent_launch,
            "function": function,
            "grid": grid,
            "kernel": kernel,
            "search": search_items(search),
            "shared_memory": shared_memory,
            "signature": signature,
        }),
        **kwargs
    )
