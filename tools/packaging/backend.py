"""The build backend for pip. It runs ./bazelw, so there is one build. It needs no other package."""

import base64
import hashlib
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
_NOT_SOURCES = ("bazel-*", "__pycache__", ".*_cache", "user.bazelrc", "*.so")
_SOURCES = (
    *("BUILD.bazel", "LICENSE", "MODULE.bazel", "README.md", "bazelw", "pyproject.toml"),
    *(".bazelignore", ".bazelrc", ".bazelversion", "docs", "kernels", "plugin", "tools", "trtmc"),
)


def _built_wheel() -> tuple[str, bytes]:
    """The output base is temporary, as pip's checkouts are. A disk cache makes a repeat quick."""
    # pip hides the host's packages from a backend, and with them the pip that downloads the pins.
    environment = {
        k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")
    }
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trtmc")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="build-", dir=cache) as base:
        command = [
            sys.executable,
            "-B",
            "tools/pins/run_bazel.py",
            "--batch",
            f"--output_base={base}",
        ]
        command += ["build", "//:wheel", "--symlink_prefix=/", f"--disk_cache={cache}/actions"]
        if subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode != 0:
            sys.exit("./bazelw build //:wheel failed; its messages are above")
        (wheel,) = Path(base).glob("execroot/_main/bazel-out/*/bin/*.whl")
        return wheel.name, wheel.read_bytes()


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None
) -> str:
    name, data = _built_wheel()
    Path(wheel_directory, name).write_bytes(data)
    return name


def _record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def build_editable(
    wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None
) -> str:
    """The wheel without the files that the checkout has, and a path to the checkout."""
    path = Path(wheel_directory, build_wheel(wheel_directory))
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    (record,) = (name for name in files if name.endswith("/RECORD"))
    folders = ROOT, ROOT / "trtmc/compat"
    files = {
        n: data
        for n, data in files.items()
        if n != record and not any((f / n).exists() for f in folders)
    }
    files["trtmc.pth"] = b"".join(os.fsencode(folder) + b"\n" for folder in folders)
    files[record] = "".join([*map(_record_line, files, files.values()), f"{record},,\n"]).encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path.name


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    def source(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return None if any(map(Path(entry.name).match, _NOT_SOURCES)) else entry

    with tempfile.TemporaryDirectory() as folder:
        wheel = Path(folder, build_wheel(folder))
        stem = "-".join(wheel.name.split("-")[:2])
        with zipfile.ZipFile(wheel) as packed:
            metadata = packed.extract(f"{stem}.dist-info/METADATA", folder)
        with tarfile.open(Path(sdist_directory, f"{stem}.tar.gz"), "w:gz") as archive:
            archive.add(metadata, f"{stem}/PKG-INFO", filter=source)
            for name in _SOURCES:
                archive.add(ROOT / name, f"{stem}/{name}", filter=source)
    return f"{stem}.tar.gz"
