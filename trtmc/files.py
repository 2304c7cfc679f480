"""Writing a file so that a reader sees the old one or the new one, and never a part."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def existing_file(path: PathLike, role: str) -> Path:
    if not os.path.isfile(path):
        cause = "is no file" if os.path.exists(path) else "does not exist"
        raise FileNotFoundError(f"the {role} {path} {cause}; check the path")
    return Path(path).absolute()


def check_writable(path: PathLike) -> None:
    """Fails now, instead of after the work whose result `path` is to hold."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it exists and is no file; name a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder {target.parent} is read-only")


@contextlib.contextmanager
def atomic_write(path: PathLike, mode: int = 0o666) -> Iterator[BinaryIO]:
    check_writable(path)
    target = Path(path).resolve()
    partial = target.with_name(f".trtmc-{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
