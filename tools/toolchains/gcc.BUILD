load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@rules_cc//cc:defs.bzl", "cc_toolchain")

package(default_visibility = ["//visibility:public"])

_MACHINE = "aarch64" if repo_name().endswith("aarch64") else "x86_64"

_TARGET = _MACHINE + "-conda-linux-gnu"

_ROOT = package_relative_label(":files").workspace_root + "/root"

filegroup(
    name = "files",
    srcs = glob(
        [
            "root/bin/" + _TARGET + "-*",
            "root/lib/*.so*",
            "root/lib/gcc/**",
            "root/libexec/**",
            "root/" + _TARGET + "/bin/*",
            "root/" + _TARGET + "/lib/*.so*",
            "root/" + _TARGET + "/sysroot/lib/ld-*",
            "root/" + _TARGET + "/sysroot/lib64/*",
            "root/" + _TARGET + "/sysroot/usr/include/**",
            "root/" + _TARGET + "/sysroot/usr/lib/*",
            "root/" + _TARGET + "/sysroot/usr/lib64/*",
        ],
        allow_empty = True,
        exclude = ["root/lib/gcc/*/*/plugin/**"],
    ),
)

alias(
    name = "compiler",
    actual = "root/bin/" + _TARGET + "-g++",
)

cc_toolchain_config(
    name = "config",
    abi_libc_version = "2.28",
    abi_version = "gcc",
    builtin_sysroot = _ROOT + "/" + _TARGET + "/sysroot",
    compile_flags = [
        "-Wall",
        "-fstack-protector-strong",
        "-fvisibility=hidden",
    ],
    compiler = "gcc",
    cpu = "k8" if _MACHINE == "x86_64" else _MACHINE,
    cxx_builtin_include_directories = [_ROOT],
    cxx_flags = [
        "-std=c++17",
        "-fvisibility-inlines-hidden",
    ],
    dbg_compile_flags = ["-g"],
    host_system_name = "x86_64-conda-linux-gnu",
    link_flags = [
        "-no-canonical-prefixes",
        # One unwinder for the process: with two, an exception that crosses libraries aborts.
        "-shared-libgcc",
        "-Wl,-z,relro,-z,now,-z,noexecstack",
        "-Wl,--allow-shlib-undefined",
        # The C++ library is linked in and hidden, so an output loads beside any other version.
        "-Wl,--exclude-libs=libstdc++.a:libgcc.a",
    ],
    link_libs = [
        "-l:libstdc++.a",
        "-lm",
        "-ldl",
        "-lpthread",
        "-lrt",
    ],
    opt_compile_flags = [
        "-O2",
        "-DNDEBUG",
        "-ffunction-sections",
        "-fdata-sections",
    ],
    opt_link_flags = [
        "-Wl,--gc-sections",
        "-Wl,--strip-debug",
    ],
    target_libc = "glibc",
    target_system_name = _TARGET,
    tool_paths = {
        tool: "root/bin/{}-{}".format(_TARGET, tool)
        for tool in "ar cpp gcc gcov ld nm objcopy objdump strip".split(" ")
    } | {"llvm-cov": "root/bin/{}-gcov".format(_TARGET)},
    toolchain_identifier = "trtmc-gcc",
    unfiltered_compile_flags = [
        "-no-canonical-prefixes",
        "-fno-canonical-system-headers",
        "-Wno-builtin-macro-redefined",
        "-D__DATE__=\"redacted\"",
        "-D__TIME__=\"redacted\"",
        "-D__TIMESTAMP__=\"redacted\"",
    ],
)

cc_toolchain(
    name = "toolchain",
    all_files = ":files",
    ar_files = ":files",
    as_files = ":files",
    compiler_files = ":files",
    dwp_files = ":files",
    linker_files = ":files",
    objcopy_files = ":files",
    strip_files = ":files",
    toolchain_config = ":config",
)

alias(
    name = "archiver",
    actual = "root/bin/" + _TARGET + "-ar",
)
