package(default_visibility = ["//visibility:public"])

alias(
    name = "interpreter",
    actual = "root/bin/python3.10",
)

filegroup(
    name = "files",
    srcs = ["root/bin/python3.10"] + glob(
        [
            "root/lib/*.so*",
            "root/lib/python3.10/**",
        ],
        exclude = [
            "**/__pycache__/**",
            "root/lib/python3.10/idlelib/**",
            "root/lib/python3.10/lib2to3/**",
            "root/lib/python3.10/site-packages/**",
            "root/lib/python3.10/test/**",
        ],
    ),
)
