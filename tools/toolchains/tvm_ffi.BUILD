load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

_LIBRARY = ":for_target"

alias(
    name = "for_target",
    actual = select({
        "@platforms//cpu:aarch64": "@trtmc_libraries_aarch64//:tvm_ffi",
        "//conditions:default": "root/tvm_ffi/lib/libtvm_ffi.so",
    }),
)

filegroup(
    name = "files",
    srcs = glob(
        ["root/**"],
        exclude = ["**/__pycache__/**"],
    ),
)

py_library(
    name = "packages",
    data = [":files"],
    imports = ["root"],
)

cc_library(
    name = "headers",
    hdrs = glob(["root/tvm_ffi/include/**"]),
    includes = ["root/tvm_ffi/include"],
)

# For shared libraries: they use the copy that the process has loaded, and get no search path.
cc_library(
    name = "provided",
    additional_linker_inputs = [_LIBRARY],
    linkopts = ["$(location {})".format(_LIBRARY)],
    deps = [":headers"],
)

# For programs.
cc_library(
    name = "library",
    srcs = [_LIBRARY],
    deps = [":headers"],
)
