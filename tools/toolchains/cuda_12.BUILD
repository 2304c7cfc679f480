load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

_TARGET = "root/targets/x86_64-linux"

filegroup(
    name = "files",
    srcs = glob([
        "root/bin/**",
        "root/nvvm/bin/**",
        "root/nvvm/libdevice/**",
        _TARGET + "/include/**",
    ]),
)

cc_library(
    name = "headers",
    hdrs = glob([
        _TARGET + "/include/*.h*",
        _TARGET + "/include/crt/*",
        _TARGET + "/include/nv/**",
    ]),
    includes = [_TARGET + "/include"],
)

cc_library(
    name = "static_runtime",
    srcs = select({
        "@platforms//cpu:aarch64": ["@trtmc_libraries_aarch64//:cuda_12_runtime"],
        "//conditions:default": [_TARGET + "/lib/libcudart_static.a"],
    }),
    deps = [":headers"],
)
