"""Targets as a build with other flags makes them."""

_PLATFORMS, _CUDA, _GPUS = "//command_line_option:platforms", "//tools:cuda_version", "//tools:cuda_architectures"

def _flags(settings, attr):
    return {
        _CUDA: attr.cuda_version,
        _GPUS: attr.architectures,
        _PLATFORMS: [attr.platform] if attr.platform else settings[_PLATFORMS],
    }

def _built_with_impl(ctx):
    outputs = []
    for file in ctx.files.srcs:
        outputs.append(ctx.actions.declare_file(ctx.label.name + "/" + file.short_path.replace("../", "")))
        ctx.actions.symlink(output = outputs[-1], target_file = file)
    return [DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs))]

built_with = rule(
    implementation = _built_with_impl,
    doc = "Puts the targets' files under the folder NAME, by their paths in the workspace.",
    attrs = {
        "architectures": attr.string_list(),
        "cuda_version": attr.string(default = "13"),
        "platform": attr.label(),
        "srcs": attr.label_list(
            allow_files = True,
            cfg = transition(implementation = _flags, inputs = [_PLATFORMS], outputs = [_CUDA, _GPUS, _PLATFORMS]),
        ),
    },
)
