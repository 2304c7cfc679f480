load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "files",
    srcs = glob(
        ["root/**"],
        exclude = ["**/__pycache__/**"],
    ),
)

cc_library(
    name = "static_runtime",
    srcs = ["root/nvidia_cutlass_dsl/cu13/lib/libcuda_dialect_runtime_static.a"],
    deps = ["@trtmc_cuda//:static_runtime"],
)
