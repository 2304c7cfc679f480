"""Which GPU architectures a target is built for."""

visibility("//tools/...")

_ArchitecturesInfo = provider("The value of the flag.", fields = ["names"])

architectures_flag = rule(
    implementation = lambda ctx: [_ArchitecturesInfo(names = ctx.build_setting_value)],
    build_setting = config.string_list(flag = True),
)

ARCHITECTURE_ATTRS = {
    "architectures": attr.string_list(
        doc = "GPU architectures, such as 80 or 90a. Without it, `--cuda_architectures` decides.",
    ),
    "_architectures": attr.label(default = "//tools:cuda_architectures"),
}

def architectures_of(ctx):
    """An empty list stands for the compiler's defaults."""
    return ctx.attr.architectures or ctx.attr._architectures[_ArchitecturesInfo].names
