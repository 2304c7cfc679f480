"""A py_test that runs pytest."""

load("@rules_python//python:defs.bzl", "py_test")

def pytest_test(name, srcs, deps = [], **kwargs):
    py_test(
        name = name,
        srcs = srcs + ["//tests:support/run_pytest.py"],
        main = "//tests:support/run_pytest.py",
        args = ["$(rootpath {})".format(src) for src in srcs],
        deps = deps + ["//tests:support"],
        **kwargs
    )
