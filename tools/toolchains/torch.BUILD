load("@rules_python//python:defs.bzl", "py_library")

# conda-forge's build for the CPU, which PyPI does not have.
py_library(
    name = "packages",
    data = glob(
        [
            "root/lib/*.so*",
            "root/lib/python3.10/site-packages/**",
            "root/site-packages/**",
        ],
        exclude = [
            "**/* *",
            "**/* */**",
            "**/__pycache__/**",
            "root/lib/python3.10/site-packages/numpy*/**",
        ],
    ) + ["root/bin/torch_shm_manager"],
    imports = [
        "root/lib/python3.10/site-packages",
        "root/site-packages",
    ],
    visibility = ["//visibility:public"],
)

filegroup(
    name = "headers",
    srcs = glob(["root/include/{}/**".format(name) for name in [
        "ATen",
        "c10",
        "torch",
    ]]),
    visibility = ["//visibility:public"],
)
