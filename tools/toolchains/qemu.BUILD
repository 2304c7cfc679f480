filegroup(
    name = "files",
    srcs = ["root/bin/qemu-execve-aarch64"] + glob([
        "root/aarch64-conda-linux-gnu/sysroot/lib/ld-*",
        "root/aarch64-conda-linux-gnu/sysroot/lib64/*.so*",
        "root/lib/*.so*",
    ]),
    visibility = ["//visibility:public"],
)
