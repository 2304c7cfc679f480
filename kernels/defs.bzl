"""What the shipped kernels' BUILD files share."""

load("@rules_python//python:defs.bzl", "py_library")
load("//plugin:defs.bzl", "CUDA_VERSION", "ON_JETSON")
load("//tools:defs.bzl", "cuda_cubin", "cuda_kernel_library", "embed_cubin", "tvm_ffi_library")

visibility("//kernels/...")

# They serve every GPU from 80 on, however far a build narrows its own kernels.
ARCHITECTURES = ["80", "90", "100", "120"]

def plain_kernel(**kwargs):
    cuda_kernel_library(
        architectures = ARCHITECTURES + ON_JETSON,
        cuda_version = CUDA_VERSION,
        compiler = "nvrtc",
        dependent_launch = True,
        visibility = ["//visibility:public"],
        deps = ["//kernels/parts:device"],
        **kwargs
    )

def hosted_kernel(name, hdrs, device_deps, host_deps, device_hdrs = [], architectures = ARCHITECTURES, copts = [], **kwargs):
    """A library whose host code, NAME.cc, launches the kernels of NAME.cu.

    Args:
      name: the library's, and the symbol for TVM_FFI_EMBED_CUBIN.
      hdrs: the headers that both halves include.
      device_deps: the libraries of the device code.
      host_deps: those of the host code.
      device_hdrs: the headers that only the device code includes.
      architectures: those to compile for.
      copts: further options for nvcc.
      **kwargs: the `signatures` and `searches` of tvm_ffi_library.
    """
    cuda_cubin(
        name = "cubin",
        src = name + ".cu",
        hdrs = device_hdrs + hdrs,
        architectures = architectures + (ON_JETSON if "80" in architectures else []),
        cuda_version = CUDA_VERSION,
        copts = copts,
        deps = device_deps,
    )
    embed_cubin(name = "embedded", cubin = ":cubin", symbol = name)
    tvm_ffi_library(
        name = name,
        srcs = [name + ".cc"] + hdrs,
        visibility = ["//visibility:public"],
        deps = [":embedded"] + host_deps,
        **kwargs
    )

def elementwise_search(default_values):
    """For kernels/parts/elementwise.cuh, on `R` rows of `H`."""
    return {
        "VALUES": [1, 2, 4, 8, 16, 32],
        "THREADS": [128, 256],
        "default": {"VALUES": default_values},
        "rule": "VALUES >= 8 or R * H <= 1048576",
    }

def rewrite(title, pattern, order, function = "run", scalars = {}, transposed = [], includes_fp32_cast = False, unless = [], fp32_residual = None, alone = False, shared = True, numbers = [], variable = [], norm_reader = None, norm_writer = None, is_layer_norm = False):
    """One way for trtmc.kernels.optimize to use a kernel.

    Args:
      title: what its table calls it.
      pattern: for trtmc.graph.find. Its names are those of the kernel's arguments.
      order: the lowest is tried first, so a large region comes before its parts, and one with a
        GEMM before those with none, unless it is `alone`.
      function: the library's.
      scalars: further arguments.
      transposed: the inputs that must be constants, and that the kernel takes transposed.
      includes_fp32_cast: whether the region includes a cast of its output to fp32.
      unless: globs of layers' names. It is not tried on a network that has such a layer.
      fp32_residual: from `fp32_variant`, if the function has one.
      alone: whether it is tried only where TensorRT has nothing to fuse the region with.
      shared: whether it is tried where others read a tensor within the region, which is then
        computed twice.
      numbers: the inputs that must be constants of one value, and that the kernel takes as scalars.
      variable: inputs of which one must be no constant, since another rewrite is better for those.
      norm_reader: from `reader_variant`, if the function has one.
      norm_writer: from `writer_variants`, if the function has them.
      is_layer_norm: whether it is a LayerNorm of `x`, `weight`, `bias` and `eps`, which the GEMMs
        around it could take over.

    Returns:
      An entry for `manifest`.
    """
    return {
        "alone": alone,
        "fp32_residual": fp32_residual,
        "function": function,
        "includes_fp32_cast": includes_fp32_cast,
        "is_layer_norm": is_layer_norm,
        "norm_reader": norm_reader,
        "norm_writer": norm_writer,
        "numbers": numbers,
        "order": order,
        "pattern": pattern,
        "scalars": scalars,
        "shared": shared,
        "title": title,
        "transposed": transposed,
        "unless": unless,
        "variable": variable,
    }

def fp32_variant(function, input, is_passed_on = False, output_type = None):
    """The variant of a function that takes the residual stream in fp32.

    Args:
      function: the variant's name in the library.
      input: the input that is the stream.
      is_passed_on: whether the first output carries the stream on.
      output_type: the type variable of that output, if the variant lets its caller choose.

    Returns:
      The `fp32_residual` of a `rewrite`.
    """
    return {"function": function, "input": input, "is_passed_on": is_passed_on, "output_type": output_type}

def reader_variant(function, biases):
    """The variant of a GEMM that takes `x` with its `moments`, in place of a norm's result.

    Args:
      function: the variant's name in the library.
      biases: for each input that is a weight, the one that is its bias, or None.

    Returns:
      The `norm_reader` of a `rewrite`.
    """
    return {"biases": biases, "function": function}

def writer_variants(pre_norm, post_norm, step):
    """The variants of a GEMM with a residual that also give the moments of their rows.

    Args:
      pre_norm: the name of one with the arguments of matmul's `pre_norm`.
      post_norm: the same for `post_norm`.
      step: what a row's length must be a multiple of.

    Returns:
      The `norm_writer` of a `rewrite`.
    """
    return {"post_norm": post_norm, "pre_norm": pre_norm, "step": step}

def _manifest_impl(ctx):
    ctx.actions.write(ctx.outputs.out, ctx.attr.text)

_manifest = rule(_manifest_impl, attrs = {"out": attr.output(), "text": attr.string()})

def manifest(name, rewrites = []):
    """`LIBRARY_shipped` is `LIBRARY.so`, with the signatures and the search, and `LIBRARY.json`."""
    library = name.removesuffix("_shipped")
    _manifest(name = library + "_json", out = library + ".json", text = json.encode_indent({"rewrites": rewrites}))
    native.filegroup(
        name = name,
        srcs = [library + ".json", library + ".so"],
        visibility = ["//kernels:__pkg__"],
    )

def reference(name = "reference", deps = []):
    py_library(name = name, srcs = [name + ".py"], visibility = ["//visibility:public"], deps = deps)
