"""A program that runs on the pinned Python, whichever Python toolchain the build uses."""

load("@rules_python//python:defs.bzl", "PyInfo")

visibility("//trtmc")

def _pinned_python_binary_impl(ctx):
    def in_runfiles(file):
        return ctx.workspace_name + "/" + file.short_path

    imports = depset(transitive = [each[PyInfo].imports for each in ctx.attr.deps])
    launcher = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.expand_template(
        template = ctx.file._launcher,
        output = launcher,
        substitutions = {
            "%imports%": ":".join(imports.to_list()),
            "%main%": in_runfiles(ctx.file.main),
            "%python_binary%": in_runfiles(ctx.file._python),
            "%workspace_name%": ctx.workspace_name,
        },
        is_executable = True,
    )
    sources = [each[PyInfo].transitive_sources for each in ctx.attr.deps]
    runfiles = ctx.runfiles([ctx.file.main] + ctx.files._python_files, depset(transitive = sources))
    runfiles = runfiles.merge_all([each[DefaultInfo].default_runfiles for each in ctx.attr.deps])
    return [DefaultInfo(executable = launcher, runfiles = runfiles)]

pinned_python_binary = rule(
    implementation = _pinned_python_binary_impl,
    attrs = {
        "deps": attr.label_list(doc = "Libraries with wheels for that Python.", providers = [PyInfo]),
        "main": attr.label(doc = "The script.", allow_single_file = [".py"], mandatory = True),
        "_launcher": attr.label(default = ":python_launcher.sh", allow_single_file = True),
        "_python": attr.label(default = "@trtmc_python//:interpreter", allow_single_file = True),
        "_python_files": attr.label(default = "@trtmc_python//:files"),
    },
    executable = True,
)
