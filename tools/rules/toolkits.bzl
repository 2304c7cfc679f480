"""Which pinned CUDA, and which host compiler, a target is built with."""

visibility("//tools/...")

_CUDA_12 = Label("//tools/toolchains:uses_cuda_12")
_BINDINGS = Label("@trtmc_runtime//:files")
_HOST_GCC = Label("@trtmc_gcc//:files")
_NVCC = {"12": Label("@trtmc_cuda_12//:files"), "13": Label("@trtmc_cuda//:files")}
_NVRTC = {
    "12": [Label("@trtmc_nvrtc_12//:files")],
    "13": [_NVCC["13"], Label("@trtmc_nvrtc//:files")],
}

def _version_flag_impl(ctx):
    if ctx.build_setting_value not in _NVCC:
        fail("--cuda_version is {}; use 12 or 13".format(repr(ctx.build_setting_value)))
    return []

cuda_version_flag = rule(implementation = _version_flag_impl, build_setting = config.string(flag = True))

def _chosen(by_version, cuda_version):
    if cuda_version and cuda_version not in by_version:
        fail("cuda_version is {}; use \"12\" or \"13\"".format(repr(cuda_version)))
    if cuda_version:
        return by_version[cuda_version]
    return select({_CUDA_12: by_version["12"], "//conditions:default": by_version["13"]})

def nvcc_packages(cuda_version = ""):
    """Those for device code alone, which is the same for any processor."""
    return [_NVCC.get(cuda_version, Label("//tools/toolchains:nvcc")), _HOST_GCC]

def nvrtc_packages(cuda_version = ""):
    return _chosen(_NVRTC, cuda_version) + [_BINDINGS]

def triton_packages(cuda_version = ""):
    """Triton's own ptxas for Blackwell is CUDA 13's."""
    return [Label("@trtmc_triton//:files")] + _chosen({"12": _NVRTC["12"], "13": []}, cuda_version)
