"""Joins compiled modules into one kernel library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trtmc._base.files import PathLike, atomic_write
from trtmc._base.overwrites import inputs_so_far, note_input, operation
from trtmc._library.module import Module
from trtmc._signature.limits import LaunchLimits
from trtmc._signature.search import Search
from trtmc.compile import linking
from trtmc.compile.kernel_resources import with_own_limits
from trtmc.compile.launcher_image import launch_data, launcher_with
from trtmc.compile.linking import HostCode
from trtmc.compile.manifest import manifest_bytes, manifest_source
from trtmc.errors import CompileError


def _variants(plan: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [variant for launch in plan.get("launches", ()) for variant in launch]


@dataclass(frozen=True, eq=False)
class CompiledCode:
    """A module's code before it is linked."""

    plans: Mapping[str, Any] = field(default_factory=dict)  # how to launch each plain kernel
    host: HostCode | None = None
    use_cache: bool = True
    inputs: Mapping[str, str] = field(default_factory=inputs_so_far)  # each file's role

    @property
    def has_plain_kernels(self) -> bool:
        return bool(self.plans)

    def binaries(self) -> list[Any]:
        codes = (each["code"] for plan in self.plans.values() for each in _variants(plan))
        distinct = {id(code): code for code in codes}
        return [*distinct.values(), *(self.host.files.values() if self.host else ())]

    def link(self, module: Module, in_place: bool) -> bytes | bytearray:
        return _library_bytes([module], in_place)


def _launches(plans: Mapping[str, Any], function: str, search: Search | None) -> list[LaunchLimits]:
    found = (
        with_own_limits(replace(each["limits"], variant=suffix), each["code"], each["kernel"])
        for suffix in (search.variants if search else [""])
        for each in _variants(plans.get(function + suffix, {}))
    )
    return list(dict.fromkeys(found))


def _library_bytes(modules: Sequence[Module], in_place: bool = False) -> bytes | bytearray:
    signatures: dict[str, str | None] = {}
    codes = []
    for module in modules:
        if not isinstance(module, Module):
            raise TypeError(f"a module comes from trtmc.compile, and cannot be {module!r}")
        if isinstance(module._code, Path):
            if len(modules) > 1:
                raise CompileError(f"{module._code} is linked already; export its sources' modules")
            return module._code.read_bytes()
        if twice := set(signatures) & set(module.signatures):
            raise CompileError(f"two modules have a function {min(twice)!r}; give one another name")
        assert isinstance(module._code, CompiledCode)
        codes.append(module._code)
        signatures |= module.signatures
    declared = {name: text for name, text in signatures.items() if text is not None}
    plans = {name: plan for code in codes for name, plan in code.plans.items()}
    searches = {name: each for module in modules for name, each in module._searches.items()}
    data = launch_data(list(plans.values()), in_place)
    launches = {name: _launches(plans, name, searches.get(name)) for name in declared}
    if not (parts := [code.host for code in codes if code.host]):
        return launcher_with(list(plans), data, manifest_bytes(declared, searches, launches))
    generated = {"manifest.c": manifest_source(declared, searches, launches).encode()}
    generated |= linking.launcher_entries(list(plans), bytes(data)) if plans else {}
    return linking.link(parts, generated, bool(plans), all(code.use_cache for code in codes))


@operation()
def export_library(path: PathLike, *modules: Module) -> Path:
    """Writes one kernel library with the functions of all the modules.

    Args:
        path: The file to write, atomically.
        *modules: At least one. No two may have a function of the same name.

    Returns:
        The library's path.

    Raises:
        CompileError: If two functions share a name, if one of several modules is a library
            already, or if the link fails.
        ValueError: If `path` is a file that one of the modules was compiled from.
    """
    if not modules:
        raise ValueError("a library needs at least one module")
    data = _library_bytes(modules)
    for code in (each._code for each in modules if isinstance(each._code, CompiledCode)):
        for name, role in code.inputs.items():
            note_input(name, role)
    with atomic_write(path, 0o777) as file:
        file.write(data)
    return Path(path)
