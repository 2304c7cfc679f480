"""Gives files other paths, with no program of the host's."""

visibility("//...")

def _copied_files_impl(ctx):
    outputs = []
    for source in ctx.files.srcs:
        path = source.owner.package + "/" + source.owner.name if source.is_source else source.basename
        outputs.append(ctx.actions.declare_file(ctx.attr.folder + "/" + path.removeprefix(ctx.attr.strip_prefix)))
        ctx.actions.symlink(output = outputs[-1], target_file = source)
    return [DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs))]

copied_files = rule(
    implementation = _copied_files_impl,
    doc = "Puts sources under `folder` by their path in the workspace, and built files by their name.",
    attrs = {
        "folder": attr.string(mandatory = True),
        "srcs": attr.label_list(allow_files = True),
        "strip_prefix": attr.string(),
    },
)
