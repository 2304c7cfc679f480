"""A repository of pinned packages, unpacked under its folder `root`."""

_HOUR = 3600
_GCC_TARGETS = {"gcc": "x86_64-conda-linux-gnu", "gcc_aarch64": "aarch64-conda-linux-gnu"}

def run_host_python(ctx, script, *arguments):
    """Runs one of the fetching scripts on the host's python3.

    Args:
      ctx: the repository context.
      script: the script's label.
      *arguments: its arguments.

    Returns:
      What it printed.
    """
    python = ctx.which("python3")
    if not python:
        fail("python3 (3.8 or newer) is not on the PATH; it downloads the pinned packages")
    download = ctx.path(Label(":download.py"))
    ctx.watch(download)
    ctx.watch(script)
    result = ctx.execute(
        [python, "-B", ctx.path(script)] + list(arguments),
        environment = {"PYTHONPATH": str(download.dirname)},
        timeout = _HOUR,
    )
    if result.return_code != 0:
        fail(result.stderr)
    return result.stdout

def _rewrite(ctx, path, edit):
    text = edit(ctx.read(path, watch = "no"))
    ctx.delete(path)
    ctx.file(path, text, executable = False)

def _without_rpath(specs):
    before, _, rest = specs.partition("%{!static:-rpath ")
    return before + rest.partition("}")[2]

def _without_folders(script):
    return script.replace("/usr/lib64/", "").replace("/lib64/", "").replace("/lib/ld-", "ld-")

def _for_any_host(profile):
    """conda's nvcc looks in a folder for each processor, but the headers are the same for all."""
    return profile.replace("$(_TARGET_DIR_)", "targets/x86_64-linux").replace("$(TOP)/nvvm", "$(_HERE_)/../nvvm")

def _make_gcc_relocatable(ctx, target):
    """Removes the absolute paths that would reach an output, or point out of the sandbox."""
    (version,) = ctx.path("root/lib/gcc/" + target).readdir(watch = "no")
    _rewrite(ctx, version.get_child("specs"), _without_rpath)
    for name in ["libc.so"] + (["libm.so"] if target.startswith("x86_64") else []):
        _rewrite(ctx, "root/{}/sysroot/usr/lib64/{}".format(target, name), _without_folders)

    # The assembler and the linker are links. Copied to a remote worker, they look beside the copy.
    for folder in [target, "libexec/gcc/" + target]:
        ctx.symlink("root/lib/libzstd.so.1", "root/{}/lib/libzstd.so.1".format(folder))

def _add_tensorrt_front(ctx):
    """NVIDIA ships the package that users import as source only. It re-exports the bindings."""
    for folder in ctx.path("root").readdir(watch = "no"):
        if folder.basename.endswith("_bindings"):
            package = folder.basename.removesuffix("_bindings")
            front = "from {0}_bindings import *\nfrom {0}_bindings import __version__\n"
            ctx.file("root/{}/__init__.py".format(package), front.format(package))

def _pinned_group_impl(ctx):
    ctx.report_progress("Downloading the pinned " + ctx.attr.group)
    run_host_python(ctx, Label(":download.py"), "root", ctx.attr.pins)
    if ctx.attr.group in _GCC_TARGETS:
        _make_gcc_relocatable(ctx, _GCC_TARGETS[ctx.attr.group])
    if ctx.attr.group == "cuda_12":
        _rewrite(ctx, "root/bin/nvcc.profile", _for_any_host)
    if ctx.attr.group.startswith("tensorrt"):
        _add_tensorrt_front(ctx)
    ctx.template("BUILD.bazel", ctx.attr.build_file, executable = False)

pinned_group = repository_rule(
    implementation = _pinned_group_impl,
    attrs = {
        "build_file": attr.label(mandatory = True),
        "group": attr.string(mandatory = True, doc = "The group's name in lock.json."),
        "pins": attr.string(mandatory = True, doc = "The group's entries, as JSON."),
    },
)
