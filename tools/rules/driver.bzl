"""Runs trtmc's compilers on the pinned Python, whichever Python toolchain the build uses."""

visibility("private")

DRIVER_ATTRS = {
    "_driver": attr.label(default = ":driver"),
    "_python": attr.label(default = "@trtmc_python//:interpreter", allow_single_file = True),
}

def package_folder(repository):
    return repository.workspace_root + "/root"

def run_driver(ctx, command, arguments, inputs, outputs, mnemonic, folders = []):
    """Declares an action that runs one command of driver.py.

    Args:
      ctx: the context of a rule with DRIVER_ATTRS.
      command: the command's name.
      arguments: its flags, as Args.
      inputs: a list of depsets.
      outputs: the files that it writes.
      mnemonic: the action's.
      folders: further entries for Python's path.
    """
    path = [Label("//:BUILD.bazel").workspace_root or ".", package_folder(Label("@trtmc_absl"))]
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = ["-s", "-B", "-m", "tools.rules.driver", command, arguments],
        env = {
            "LC_ALL": "C.UTF-8",
            "PWD": "/proc/self/cwd",
            "PYTHONHASHSEED": "0",
            "PYTHONPATH": ":".join(path + folders),
        },
        inputs = depset(transitive = inputs + [ctx.attr._driver.files]),
        outputs = outputs,
        mnemonic = mnemonic,
        progress_message = "Compiling %{label}",
    )
