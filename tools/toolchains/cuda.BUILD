load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

_CUDA = "root/nvidia/cu13"

filegroup(
    name = "files",
    srcs = glob([
        _CUDA + "/bin/**",
        _CUDA + "/include/**",
        _CUDA + "/nvvm/**",
    ]),
)

# For programs that call trtmc.compile.
py_library(
    name = "packages",
    data = [
        ":files",
        _CUDA + "/lib/libcudart_static.a",
    ] + glob(["root/*.dist-info/METADATA"]),
    imports = ["root"],
)

alias(
    name = "bin2c",
    actual = _CUDA + "/bin/bin2c",
)

cc_library(
    name = "headers",
    hdrs = glob([
        _CUDA + "/include/*.h*",
        _CUDA + "/include/crt/*",
        _CUDA + "/include/nv/**",
    ]),
    includes = [_CUDA + "/include"],
)

cc_library(
    name = "static_runtime",
    srcs = select({
        "@platforms//cpu:aarch64": ["@trtmc_libraries_aarch64//:cuda_13_runtime"],
        "//conditions:default": [_CUDA + "/lib/libcudart_static.a"],
    }),
    deps = [":headers"],
)
