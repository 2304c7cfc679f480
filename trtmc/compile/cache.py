"""Results of compilers, by a hash of all that went in. An entry is one file, renamed into place."""

import contextlib
import functools
import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from trtmc._base.files import atomic_write, cache_folder

Files = dict[str, bytes]

MAX_BYTES = 2 << 30
# A result may hold this file: the paths that it turned out to depend on, and their digests.
DEPENDENCIES = "dependencies.json"
VARIABLE = "$"  # there, it marks the name of an environment variable


def _contents(name: str) -> bytes:
    if name.startswith(VARIABLE):
        return ascii(os.environ.get(name.removeprefix(VARIABLE))).encode()
    return Path(name).read_bytes()


def digests_of(names: Iterable[str | Path]) -> dict[str, str]:
    """Returns the digest of each file (an absolute path) or variable (VARIABLE + its name)."""
    return {name: hashlib.sha256(_contents(name)).hexdigest() for name in map(str, names)}


@functools.cache
def _own_digest() -> str:
    """Returns a digest of this package, since another version may compile differently."""
    folders = (Path(__file__).parents[1] / each for each in ("compile", "_library", "_signature"))
    found = (each for folder in folders for each in folder.rglob("*.*"))
    paths = sorted(each for each in found if each.parent.name != "__pycache__" and each.is_file())
    return "".join(digests_of(paths).values())


def _read(entry: Path) -> Files | None:
    try:
        with zipfile.ZipFile(entry) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
            whole = archive.comment == _listing(files)
        recorded = json.loads(files.get(DEPENDENCIES, "{}"))
        if not whole or digests_of(recorded) != recorded:
            return None
    except Exception:  # absent or damaged, it is made again; zipfile raises nearly anything
        return None
    with contextlib.suppress(OSError):
        entry.touch()
    return files


def _listing(files: Files) -> bytes:
    """Returns a digest of the names. A zip file checks each member, but not that all are there."""
    return hashlib.sha256(repr(list(files)).encode()).hexdigest().encode()


def _write(entry: Path, files: Files) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(entry) as file, zipfile.ZipFile(file, "w") as archive:
        archive.comment = _listing(files)
        for name, data in files.items():
            archive.writestr(name, data)
    entries = [(each.stat(), each) for each in entry.parent.glob("*.trtmc-cache")]
    total = 0
    for status, each in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            each.unlink(missing_ok=True)


def cached(key: Callable[[], object], make: Callable[[], Files], enabled: bool = True) -> Files:
    """Returns the files that `make` gives, from the cache if they are there.

    `key` gives a value whose repr covers every input, or None if it cannot know them all.
    """
    if not enabled or (before := key()) is None:
        return make()
    digest = hashlib.sha256(ascii((_own_digest(), before)).encode()).hexdigest()
    entry = cache_folder() / f"{digest}.trtmc-cache"
    if (files := _read(entry)) is None:
        files = make()
        if key() == before:  # otherwise a header was edited meanwhile
            with contextlib.suppress(OSError, ValueError):  # a build needs no cache
                _write(entry, files)
    return files
