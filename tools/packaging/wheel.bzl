"""Packs the wheel."""

visibility("//")

def _wheel_impl(ctx):
    output = ctx.actions.declare_file(ctx.attr.file_name)
    arguments = ctx.actions.args().add(ctx.file._script).add(output).add(ctx.file.pyproject)
    arguments.add_all(ctx.files.srcs, map_each = _path_and_name)
    tools = [ctx.file._script, ctx.file.pyproject] + ctx.files._interpreter_files + ctx.files._packages
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = ["-s", "-B", arguments],
        env = {"LC_ALL": "C.UTF-8", "SOURCE_DATE_EPOCH": "315532800", "PYTHONPATH": ctx.attr._packages.label.workspace_root + "/root"},
        inputs = ctx.files.srcs + ctx.files.described_by + tools,
        outputs = [output],
        mnemonic = "Wheel",
    )
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))]

def _path_and_name(file):
    return file.path + "=" + file.short_path.removeprefix("trtmc/compat/").removeprefix("kernels/site/")

wheel = rule(
    implementation = _wheel_impl,
    attrs = {
        "described_by": attr.label_list(doc = "The files that pyproject.toml names.", allow_files = True),
        "file_name": attr.string(mandatory = True),
        "pyproject": attr.label(allow_single_file = True),
        "srcs": attr.label_list(doc = "The files of the package trtmc.", allow_files = True),
        "_interpreter_files": attr.label(default = "@trtmc_python//:files"),
        "_packages": attr.label(default = "@trtmc_packaging//:files"),
        "_python": attr.label(default = "@trtmc_python//:interpreter", allow_single_file = True),
        "_script": attr.label(default = ":write_wheel.py", allow_single_file = True),
    },
)
