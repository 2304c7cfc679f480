"""One repository for each group of lock.json. Bazel fetches one only when a target needs it."""

load("//tools/tensorrt:repositories.bzl", "selected_tensorrt", "tensorrt_sdk")
load("//tools/toolchains:python_version.bzl", "OTHER_PYTHONS", "PINNED_PYTHON", "group_suffix")
load(":repository.bzl", "pinned_group")

_TOOLCHAINS = {
    "buildifier": Label("//tools/toolchains:buildifier.BUILD"),
    "cuda": Label("//tools/toolchains:cuda.BUILD"),
    "cuda_12": Label("//tools/toolchains:cuda_12.BUILD"),
    "gcc_aarch64": Label("//tools/toolchains:gcc.BUILD"),
    "libraries_aarch64": Label("//tools/toolchains:libraries_aarch64.BUILD"),
    "qemu": Label("//tools/toolchains:qemu.BUILD"),
    "cutedsl": Label("//tools/toolchains:cutedsl.BUILD"),
    "cutlass": Label("//tools/toolchains:cutlass.BUILD"),
    "doctest": Label("//tools/toolchains:doctest.BUILD"),
    "gcc": Label("//tools/toolchains:gcc.BUILD"),
    "python": Label("//tools/toolchains:python.BUILD"),
    "python_3_11": Label("//tools/toolchains:python.BUILD"),
    "torch": Label("//tools/toolchains:torch.BUILD"),
    "tvm_ffi": Label("//tools/toolchains:tvm_ffi.BUILD"),
}

def _pins_impl(ctx):
    for group, pins in json.decode(ctx.read(Label(":lock.json"))).items():
        pinned_group(
            name = "trtmc_" + group,
            group = group,
            pins = json.encode(pins),
            build_file = _TOOLCHAINS.get(group, Label(":wheels.BUILD")),
        )
    for version in [PINNED_PYTHON] + OTHER_PYTHONS:
        selected_tensorrt(name = "trtmc_tensorrt" + group_suffix(version), python = version)
    tensorrt_sdk(name = "trtmc_tensorrt_sdk")
    return ctx.extension_metadata(reproducible = True)

pins = module_extension(implementation = _pins_impl)
