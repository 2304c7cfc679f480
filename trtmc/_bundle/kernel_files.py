"""The kernel libraries in a bundle or a folder, and kernels.json, which lists them."""

import dataclasses
import functools
import hashlib
import json
import re
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from trtmc._base.files import atomic_write
from trtmc._base.members import FolderMembers, damaged
from trtmc._base.records import JsonFormat, OtherFormatError, OtherVersionError
from trtmc._bundle.bundle import Bundle, Manifest
from trtmc._library.module import portable_library, private_folder
from trtmc._plugin.library import load_plugin
from trtmc._tensorrt.kernel_scopes import Scope, current_scope
from trtmc.byok.shipped import find_shipped
from trtmc.errors import BundleError, KernelError

FILE_NAME = "kernels.json"
FORMAT = JsonFormat("trtmc kernels", version=1, max_bytes=1 << 20)  # the plugin reads it too

_lock = threading.Lock()
_unpacked_folder = functools.cache(private_folder)


@dataclass(frozen=True)
class ListedKernel:
    name: str
    library: str
    function: str


@dataclass(frozen=True)
class Listing:
    format: str
    version: int
    kernels: list[ListedKernel]
    engines: list[str] | None = None


def library_member(original: str, data: bytes | memoryview) -> str:
    """Names a library by its digest and harmless characters, so no bundle chooses where it goes."""
    stem = re.sub(r"[^A-Za-z0-9_]", "_", Path(original).name.partition(".")[0])[:64]
    return f"kernels/{hashlib.sha256(data).hexdigest()[:32]}/{stem or 'kernel'}.so"


def kernel_members(manifest: Manifest, libraries: Scope) -> dict[str, bytes]:
    return listed_members([each.id for each in manifest.engines], libraries)


def listed_members(engine_ids: list[str], libraries: Scope) -> dict[str, bytes]:
    """Returns the libraries, and the manifest that gives them to those engines."""
    members, listed = {}, []
    for name, (path, function) in sorted(libraries.items()):
        member = library_member(path.name, data := path.read_bytes())
        members[member] = data
        listed.append(ListedKernel(name, member, function))
    listing = Listing(FORMAT.name, FORMAT.version, listed, engine_ids)
    return {FILE_NAME: json.dumps(dataclasses.asdict(listing), indent=1).encode()} | members


def loaded_libraries(names: Iterable[str]) -> Scope:
    """Returns what this process has bound the names to, but for trtmc's own kernels."""
    found = {}
    for name in names:
        if find_shipped(name):
            continue
        if (bound := load_plugin().bound.get(name)) is None:
            raise KernelError(
                f"the kernel {name} cannot be embedded, as it is not loaded; call load_byok_kernel"
            )
        found[name] = portable_library(bound[0]), bound[1]
    return found


def read_listing(data: bytes | memoryview, source: Path | str) -> Listing:
    try:
        return FORMAT.read(Listing, data)
    except OtherFormatError:
        raise damaged(source, f"its {FILE_NAME} is no manifest of kernels") from None
    except OtherVersionError as error:
        raise BundleError(f"the {FILE_NAME} of {source} {error}") from None
    except ValueError as error:
        raise damaged(source, f"its {FILE_NAME} cannot be read ({error})") from None


def listed_kernels(bundle: Bundle) -> Mapping[str, ListedKernel]:
    if FILE_NAME not in bundle.names:
        return {}
    listing = read_listing(bundle.member(FILE_NAME), str(bundle.path))
    return {each.name: each for each in listing.kernels}


def _library_file(bundle: Bundle, member: str) -> Path:
    if isinstance(bundle.members, FolderMembers):
        return bundle.members.path_of(member)
    data = bundle.member(member)
    with _lock:
        path = _unpacked_folder() / library_member(member, data)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, 0o700) as file:
                file.write(data)
    return path


def held_libraries(bundle: Bundle, names: Iterable[str]) -> Scope:
    """Returns the files of those named kernels that a bundle holds. It loads none."""
    listed = listed_kernels(bundle)
    held = (listed[name] for name in names if name in listed)
    return {each.name: (_library_file(bundle, each.library), each.function) for each in held}


def checked_trust(trust_kernels: object) -> bool:
    if not isinstance(trust_kernels, bool):
        raise TypeError(f"trust_kernels must be True or False, not {trust_kernels!r}")
    return trust_kernels


def scope_for(bundle: Bundle, trust_kernels: bool) -> Scope:
    """Returns the caller's scope, and for other names the bundle's kernels, if they are trusted."""
    checked_trust(trust_kernels)
    named = current_scope()
    others = [name for name in bundle.manifest.kernels if name not in named]
    return named | held_libraries(bundle, others) if trust_kernels else named
