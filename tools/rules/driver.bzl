"""Runs trtmc.compile on the pinned Python, whichever Python toolchain the build uses."""

visibility("private")

DRIVER_ATTRS = {
    "_aarch64": attr.label(default = "@platforms//cpu:aarch64"),
    "_driver": attr.label(default = ":driver"),
    "_python": attr.label(default = "@trtmc_python//:interpreter", allow_single_file = True),
}

LAUNCHER_ATTRS = {
    "_launcher": attr.label(default = "//trtmc:launcher", allow_single_file = True),
}

def is_for_aarch64(ctx):
    return ctx.target_platform_has_constraint(ctx.attr._aarch64[platform_common.ConstraintValueInfo])

def search_items(search):
    """The keywords of trtmc.autotune.search as pairs, since json.encode would sort a dict."""
    return search.items() if search else None

def run_driver(ctx, command, request, inputs, outputs, mnemonic, packages = [], headers = None):
    """Declares an action that runs one command of driver.py.

    Args:
      ctx: the context of a rule with DRIVER_ATTRS.
      command: the command's name.
      request: its arguments, as a dict that JSON can hold.
      inputs: a list of files.
      outputs: the files that it writes.
      mnemonic: the action's.
      packages: the `files` targets of the pinned groups that it needs.
      headers: a depset of further inputs. Those that it does not include can change freely.
    """
    roots = [each.label.workspace_root + "/root" for each in packages]
    path = [Label("//:BUILD.bazel").workspace_root or ".", Label("@trtmc_absl").workspace_root + "/root"]
    path += roots + [root + "/nvidia_cutlass_dsl/dsl_packages" for root in roots if "cutedsl" in root]
    if hasattr(ctx.file, "_launcher"):
        inputs = inputs + [ctx.file._launcher]
        path.append(ctx.file._launcher.dirname.removesuffix("/trtmc/lib"))
    arguments = ctx.actions.args().set_param_file_format("multiline")
    arguments.use_param_file("--request=%s", use_always = True)
    arguments.add(json.encode(request))
    unused = None
    if headers != None:
        unused = ctx.actions.declare_file(ctx.label.name + ".unused")
        arguments.add(unused).add_all(headers)
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = ["-s", "-B", "-m", "tools.rules.driver", command, arguments],
        env = {
            "LC_ALL": "C.UTF-8",
            # NVIDIA's programs need a libgcc and a libstdc++. The pinned Python has both.
            "LD_LIBRARY_PATH": ctx.file._python.dirname.removesuffix("bin") + "lib",
            "PWD": "/proc/self/cwd",
            "PYTHONHASHSEED": "0",
            "PYTHONPATH": ":".join(path),
            "TRTMC_BAZEL_TARGET_MACHINE": "aarch64" if is_for_aarch64(ctx) else "x86_64",
        },
        inputs = depset(
            inputs,
            transitive = [ctx.attr._driver.files, headers or depset()] + [p.files for p in packages],
        ),
        outputs = outputs + ([unused] if unused else []),
        unused_inputs_list = unused,
        mnemonic = mnemonic,
        progress_message = "Compiling %{label}",
    )
