"""Fits trtmc's host code to the C++ toolchain of the build, which may be a consumer's own."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_common")

visibility(["//plugin/...", "//tools/..."])

_TYPE = "@bazel_tools//tools/cpp:toolchain_type"
_OLD_STANDARDS = ("++98", "++03", "++0x", "++11", "++1y", "++14")

CXX17 = select({
    Label(":compiles_before_cxx17"): ["-std=c++17"],
    "//conditions:default": [],
})

# A warning that another compiler has must not stop its owner's build.
STRICT = ["-Wextra"] + select({
    Label(":uses_pinned_compiler"): ["-Werror"],
    "//conditions:default": [],
})

def growable_library(name, linkopts, **kwargs):
    """A shared library whose section .trtmc_data is its last segment, which Python can then enlarge."""
    cc_binary(
        name = name,
        # Only GNU ld gives such a section a segment of its own. gold starts the library there.
        features = ["-supports_start_end_lib"],
        linkopts = linkopts + ["-Wl,--section-start=.trtmc_data=0x400000"] + select({
            Label(":uses_pinned_compiler"): [],
            "//conditions:default": ["-fuse-ld=bfd"],
        }),
        linkshared = True,
        **kwargs
    )

def _host_compiler_kind_impl(ctx):
    toolchain = ctx.toolchains[_TYPE].cc
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            cc_toolchain = toolchain,
            feature_configuration = features,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts,
        ),
    )
    standards = [flag for flag in flags if flag.startswith("-std=")]
    if not standards or standards[-1].endswith(_OLD_STANDARDS):
        kind = "before_cxx17"
    else:
        kind = "pinned" if toolchain.compiler_executable.endswith("-conda-linux-gnu-gcc") else "other"
    return [config_common.FeatureFlagInfo(value = kind)]

host_compiler_kind = rule(
    implementation = _host_compiler_kind_impl,
    doc = "A flag for `config_setting`: `before_cxx17`, or else `pinned` or `other`.",
    fragments = ["cpp"],
    toolchains = [_TYPE],
)
