"""A py_test that runs pytest, and an archive of tests."""

load("@rules_python//python:defs.bzl", "py_test")

def pytest_test(name, srcs, deps = [], uses_gpu = False, tags = [], **kwargs):
    py_test(
        name = name,
        srcs = srcs + ["//tests:support/run_pytest.py"],
        main = "//tests:support/run_pytest.py",
        args = ["$(rootpath {})".format(src) for src in srcs],
        deps = deps + ["//tests:support", "@trtmc_absl//:packages", "@trtmc_pytest//:packages"] +
               (["//trtmc:tensorrt"] if uses_gpu else []),
        # A result that depends on the machine's GPU is never cached.
        tags = tags + (["external", "no-cache"] if uses_gpu else []),
        exec_properties = {"test.gpu": "1"} if uses_gpu else {},
        **kwargs
    )

def _archive_impl(ctx):
    runfiles = [src[DefaultInfo].default_runfiles.files for src in ctx.attr.srcs]
    files = depset(ctx.files.srcs, transitive = runfiles).to_list()
    own = [file for file in files if not file.short_path.startswith("../")]
    output = ctx.actions.declare_file(ctx.label.name + ".tar")
    ctx.actions.run(
        executable = ctx.executable._packer,
        arguments = [output.path, ctx.file._lock.path] + [f.path + "=" + f.short_path for f in own],
        inputs = own + [ctx.file._lock],
        outputs = [output],
    )
    return [DefaultInfo(files = depset([output]))]

archive = rule(
    implementation = _archive_impl,
    doc = "Packs the workspace's files that targets need, and a list of the Python packages.",
    attrs = {
        "srcs": attr.label_list(allow_files = True),
        "_lock": attr.label(default = "//tools/pins:lock.json", allow_single_file = True),
        "_packer": attr.label(default = ":pack_archive", executable = True, cfg = "exec"),
    },
)
