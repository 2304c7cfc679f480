"""Makes a library from a sequence of launches, in CUDA C++ or Triton."""

load(":cuda_action.bzl", "CUDA_ATTRS", "run_cuda")
load(":driver.bzl", "LAUNCHER_ATTRS", "search_items")
load(":toolkits.bzl", "nvcc_packages", "nvrtc_packages", "triton_packages")

visibility("//tools/...")

def _launches_library_impl(ctx):
    request = json.decode(ctx.attr.launch)
    run_cuda(ctx, "launches", request, ctx.outputs.out, "Launches", ctx.attr.packages, ctx.files.modules)
    files = depset([ctx.outputs.out])
    return [DefaultInfo(files = files, runfiles = ctx.runfiles(transitive_files = files))]

_launches_library = rule(
    implementation = _launches_library_impl,
    attrs = CUDA_ATTRS | LAUNCHER_ATTRS | {
        "launch": attr.string(),
        "modules": attr.label_list(allow_files = [".py"]),
        "out": attr.output(),
        "packages": attr.label_list(),
        "srcs": attr.label_list(allow_files = [".cu", ".cuh", ".py"], mandatory = True),
    },
)

def launches_library(name, srcs, signature, launches, function = "run", compiler = "nvcc", search = None, line_info = False, **kwargs):
    """Makes `NAME.so` from several launches that share their tensors, with no host code.

    Args:
      name: the library's name.
      srcs: `.cu` files and Triton scripts.
      signature: the whole kernel's, with no `call(...)`.
      launches: in order, each as `kernel<<<grid, block>>>(arguments)` or `kernel[grid](arguments)`.
      function: the library's name for it.
      compiler: `nvcc` or `nvrtc`, for CUDA C++.
      search: a dict with the keywords of `trtmc.autotune.search`.
      line_info: lets Nsight and Compute Sanitizer show the source.
      **kwargs: `modules` as for `triton_library`, the attributes of `cuda_cubin`, and those that
        every rule has.
    """
    if compiler not in ["nvcc", "nvrtc"]:
        fail("launches_library: the compiler is {}; use nvcc or nvrtc".format(repr(compiler)))
    in_cuda = [each for each in launches if "<<<" in each]
    version = kwargs.get("cuda_version", "")
    packages = (nvcc_packages if compiler == "nvcc" else nvrtc_packages)(version) if in_cuda else []
    if in_cuda != launches:
        # NVRTC's packages hold the ptxas already.
        packages = packages + triton_packages("13" if in_cuda and compiler == "nvrtc" else version)
    _launches_library(
        name = name,
        srcs = srcs,
        out = name + ".so",
        packages = packages,
        launch = json.encode({
            "compiler": compiler,
            "function": function,
            "launches": launches,
            "line_info": line_info,
            "search": search_items(search),
            "signature": signature,
        }),
        **kwargs
    )
