load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "doctest",
    hdrs = ["root/include/doctest/doctest.h"],
    includes = ["root/include"],
    visibility = ["//visibility:public"],
)
