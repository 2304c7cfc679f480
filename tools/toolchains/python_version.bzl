"""Chooses wheels by the Python toolchain of the build, which may be a consumer's own."""

visibility(["//tools/...", "//trtmc"])

PINNED_PYTHON = "3.10"

# lock.json has the groups wheels_3_11 and tensorrt_rtx_3_11, and so on.
OTHER_PYTHONS = ["3.11", "3.12", "3.13"]

_TYPE = "@rules_python//python:toolchain_type"

def group_suffix(version):
    return "" if version == PINNED_PYTHON else "_" + version.replace(".", "_")

def by_python(choices):
    """Returns a `select` over a dict from each of the versions above."""
    return select(
        {Label(":uses_python_" + version): choice for version, choice in choices.items()},
        no_match_error = "trtmc has wheels for Python {}: use a toolchain of one".format(", ".join(choices)),
    )

def _version_of(runtime):
    """Only a recent rules_python states it. Before that, the interpreter's path may."""
    stated = getattr(runtime, "interpreter_version_info", None)
    if stated and stated.major:
        return "{}.{}".format(stated.major, stated.minor)
    path = runtime.interpreter.path if runtime.interpreter else runtime.interpreter_path
    for version in OTHER_PYTHONS:
        if "python" + version in path or "python" + group_suffix(version) in path:
            return version
    return PINNED_PYTHON

def _python_version_impl(ctx):
    toolchain = ctx.toolchains[_TYPE]
    version = _version_of(toolchain.py3_runtime) if toolchain else PINNED_PYTHON
    return [config_common.FeatureFlagInfo(value = version)]

python_version = rule(
    implementation = _python_version_impl,
    doc = "A flag for `config_setting`, with a value such as `3.11`.",
    toolchains = [config_common.toolchain_type(_TYPE, mandatory = False)],
)
