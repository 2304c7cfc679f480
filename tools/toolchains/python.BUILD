package(default_visibility = ["//visibility:public"])

# Only a test uses 3.11, as a consumer's own.
_NAME = "python3.11" if repo_name().endswith("3_11") else "python3.10"

alias(
    name = "interpreter",
    actual = "root/bin/" + _NAME,
)

filegroup(
    name = "files",
    srcs = ["root/bin/" + _NAME] + glob(
        [
            "root/lib/*.so*",
            "root/lib/" + _NAME + "/**",
        ],
        exclude = [
            "**/__pycache__/**",
            "root/lib/" + _NAME + "/idlelib/**",
            "root/lib/" + _NAME + "/lib2to3/**",
            "root/lib/" + _NAME + "/site-packages/**",
            "root/lib/" + _NAME + "/test/**",
        ],
    ),
)
