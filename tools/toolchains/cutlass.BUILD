load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

_FOLDERS = [
    "root/cutlass_library/source/include",
    "root/cutlass_library/source/tools/util/include",
]

_HEADERS = glob([folder + "/**" for folder in _FOLDERS])

cc_library(
    name = "headers",
    includes = _FOLDERS,
    textual_hdrs = _HEADERS,
)

filegroup(
    name = "files",
    srcs = _HEADERS + glob(["root/*.dist-info/METADATA"]),
)

py_library(
    name = "packages",
    data = [":files"],
    imports = ["root"],
)
