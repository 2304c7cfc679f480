"""Builds the checkout twice, as differently as it can, and compares every byte.

    ./bazelw run //tools:check_reproducible [-- TARGET...]

The two differ in path, user, time, time zone, locale and umask. The second builds in Bazel's
hermetic sandbox, where an action sees its declared inputs, the shells, glibc and /proc.
"""

import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from absl import app, logging

TARGETS = (
    "//:wheel",
    "//plugin",
    "//examples:identity_copy_cubin",
    "//examples:identity_copy_kernel",
    "//examples:residual_add",
    "//examples/six_ways:files",
)
_NOT_SOURCES = shutil.ignore_patterns("bazel-*", "__pycache__", "user.bazelrc")
_GLIBC = ("c.so.6", "dl.so.2", "m.so.6", "pthread.so.0", "rt.so.1", "util.so.1")


def copy_checkout(source: Path, target: Path) -> Path:
    """Its files get the current time, and modes under the current umask."""

    def ignored(folder: str, names: list[str]) -> set[str]:
        hidden = {n for n in names if n.startswith(".") and os.path.isdir(f"{folder}/{n}")}
        return hidden | _NOT_SOURCES(folder, names)

    def copy(old: str, new: str) -> None:
        mode = 0o777 if os.access(old, os.X_OK) else 0o666
        with open(new, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(Path(old).read_bytes())

    return Path(shutil.copytree(source, target, ignore=ignored, copy_function=copy))


def users_environment(changes: Mapping[str, str] | None = None) -> dict[str, str]:
    """Without what `bazel run` and `bazel test` add, which a second Bazel would misread."""
    added = ("PYTHON", "RUNFILES_", "TEST_", "BUILD_WORK", "XML_OUTPUT", "JAVA_")
    return {k: v for k, v in os.environ.items() if not k.startswith(added)} | dict(changes or {})


def hermetic_flags() -> list[str]:
    shells = ["/bin/sh", "/bin/bash"]
    listing = subprocess.run(["ldd", *shells], capture_output=True, text=True, check=True).stdout
    needed = {*shells, *re.findall(r"(/\S+) \(0x", listing)}
    (glibc,) = {os.path.dirname(each) for each in needed if each.endswith("/libc.so.6")}
    needed |= {f"{glibc}/lib{each}" for each in _GLIBC}
    needed.add("/proc")  # through which a program finds the libraries beside it
    mounts = [f"--sandbox_add_mount_pair={os.path.realpath(p)}:{p}" for p in sorted(needed)]
    return ["--spawn_strategy=linux-sandbox", "--experimental_use_hermetic_linux_sandbox", *mounts]


def _as_another_user() -> list[str]:
    command = ["unshare", "--user", "--map-user=4321", "--map-group=4321"]
    if shutil.which("unshare") and subprocess.run([*command, "true"], check=False).returncode == 0:
        return command
    logging.warning("This machine has no user namespaces, so only the user's name will differ")
    return []


def _build(
    source: Path,
    folder: Path,
    umask: int,
    variables: Mapping[str, str],
    wrapper: Sequence[str],
    arguments: Sequence[str],
) -> dict[str, bytes]:
    previous = os.umask(umask)
    try:
        checkout = copy_checkout(source, folder / "checkout")
        bazel = [*wrapper, "./bazelw", "--batch", f"--output_user_root={folder}/outputs"]
        command = [*bazel, "build", "--noshow_progress", "--show_result=0", *arguments]
        subprocess.run(command, cwd=checkout, env=users_environment(variables), check=True)
    finally:
        os.umask(previous)
    outputs = {}
    for parent, folders, names in os.walk(root := checkout / "bazel-bin"):
        folders[:] = [each for each in folders if not each.endswith(".runfiles")]
        for path in (Path(parent, n) for n in names if n.endswith((".so", ".fatbin", ".whl"))):
            outputs[str(path.relative_to(root))] = path.read_bytes()
            if path.suffix == ".whl":
                with zipfile.ZipFile(path) as wheel:
                    outputs |= {f"{path.name}/{n}": wheel.read(n) for n in wheel.namelist()}
    return outputs


def faults(
    first: Mapping[str, bytes], second: Mapping[str, bytes], paths: Sequence[str]
) -> list[str]:
    found = [f"{n} differs" for n in sorted({*first, *second}) if first.get(n) != second.get(n)]
    for name, data in first.items():
        found += [f"{name} holds the path {p}" for p in paths if os.fsencode(p) in data]
    return found if first else ["the targets made no library, fatbin or wheel"]


def check(source: Path, targets: Sequence[str] = TARGETS) -> tuple[list[str], list[str]]:
    """Returns the outputs' names, and what is wrong with them."""
    with tempfile.TemporaryDirectory(prefix="trtmc-") as scratch:
        one = {"USER": "ada", "TZ": "UTC", "LC_ALL": "C"}
        other = {"USER": "grace", "TZ": "Asia/Tokyo", "LC_ALL": "C.UTF-8", "LANG": "tr_TR.UTF-8"}
        first = _build(source, Path(scratch, "a"), 0o022, one, [], targets)
        arguments = [*hermetic_flags(), *targets]
        second = _build(
            source, Path(scratch, "a/much/longer"), 0o077, other, _as_another_user(), arguments
        )
        return sorted(first), faults(first, second, [scratch, "/execroot/", "/proc/self/cwd/"])


def main(argv: list[str]) -> int:
    names, found = check(Path(os.environ["BUILD_WORKSPACE_DIRECTORY"]), argv[1:] or TARGETS)
    print(
        "\n".join(found) or f"All {len(names)} files are identical, and hold no path of the build"
    )
    return 1 if found else 0


if __name__ == "__main__":
    app.run(main)
