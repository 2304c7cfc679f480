"""How trtmc's own GPU code is built."""

load("//tools:defs.bzl", "cuda_cubin")

visibility(["//kernels/...", "//plugin/..."])

# Its code loads on the drivers of both 12 and 13.
CUDA_VERSION = "12"

# A Jetson Orin is not promised to run the code of 80.
ON_JETSON = select({
    Label("@platforms//cpu:aarch64"): ["87"],
    "//conditions:default": [],
})

def plugin_cubin(**kwargs):
    """The plugin serves every GPU, however far a build narrows its own kernels."""
    cuda_cubin(
        architectures = ["75", "80", "90", "100", "120"] + ON_JETSON,
        cuda_version = CUDA_VERSION,
        **kwargs
    )
