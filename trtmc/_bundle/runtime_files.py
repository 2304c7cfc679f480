"""What a folder needs beside its model and its kernels, for this machine or for another."""

from dataclasses import dataclass
from pathlib import Path

from trtmc._base.elf import machine_of
from trtmc._base.files import PathLike
from trtmc._base.packaged import packaged, tvm_ffi_folder
from trtmc._library.kernel_library import warn_of_other_needs
from trtmc._plugin.library import LIBRARY_NAME
from trtmc._tensorrt.kernel_scopes import Scope
from trtmc.byok.shipped import find_shipped
from trtmc.errors import KernelError

PLUGIN = f"lib/{LIBRARY_NAME}"
RTX_ALIAS = "lib/libtrtmc_rtx_alias.so"
_FILES = (
    PLUGIN,
    "include/trtmc/byok.h",
    "lib/cmake/trtmc/trtmcConfig.cmake",
    "lib/cmake/trtmc/trtmcConfigVersion.cmake",
)


@dataclass(frozen=True)
class RuntimeFiles:
    """`packages` is a folder that pip has installed trtmc into. Without it, this trtmc serves."""

    packages: PathLike | None = None

    def _installed(self, relative: str) -> Path:
        if not (path := Path(self.packages or "", relative)).is_file():
            raise FileNotFoundError(
                f"{self.packages} has no {relative}; fill it with pip install --target, from "
                "trtmc's wheel for that machine"
            )
        return path

    def _own(self, name: str) -> Path:
        return packaged(name) if self.packages is None else self._installed(f"trtmc/{name}")

    def read(self, *further: str) -> dict[str, bytes]:
        files = {name: self._own(name) for name in (*_FILES, *further)}
        tvm_ffi = "lib/libtvm_ffi.so"
        is_own = self.packages is None
        files[tvm_ffi] = (
            tvm_ffi_folder() / tvm_ffi if is_own else self._installed(f"tvm_ffi/{tvm_ffi}")
        )
        return {name: path.read_bytes() for name, path in files.items()}

    def shipped(self, kernel_name: str) -> tuple[Path, str] | None:
        """Returns the library and the function of a kernel that comes with trtmc."""
        if (found := find_shipped(kernel_name)) is None or self.packages is None:
            return found
        return self._installed("/".join(found[0].parts[-2:])), found[1]

    def check(self, libraries: Scope) -> None:
        """Refuses a kernel that is for another processor than the plugin is."""
        wanted = machine_of(self._own(PLUGIN))
        for name, (path, _) in libraries.items():
            if (machine := machine_of(path)) != wanted:
                raise KernelError(
                    f"the library of {name} is for {machine}, but the plugin is for {wanted}; name "
                    f"a library for {wanted}, or packages for {machine} with --target-packages"
                )
            warn_of_other_needs(name, path, "the folder")
