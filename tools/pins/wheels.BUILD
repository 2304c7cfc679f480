load("@rules_python//python:defs.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "files",
    srcs = glob(
        ["root/**"],
        exclude = [
            "**/__pycache__/**",
            "root/onnx/backend/test/**",
        ],
    ),
)

py_library(
    name = "packages",
    data = [":files"],
    imports = ["root"],
)
