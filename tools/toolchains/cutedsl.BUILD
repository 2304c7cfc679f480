load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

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
    imports = [
        "root",
        "root/nvidia_cutlass_dsl/dsl_packages",
    ],
)

cc_library(
    name = "static_runtime",
    srcs = ["root/nvidia_cutlass_dsl/cu13/lib/libcuda_dialect_runtime_static.a"],
    deps = ["@trtmc_cuda//:static_runtime"],
)
