"""The kernels that come with trtmc: a library and a manifest each, in one installed folder."""

import functools
from pathlib import Path

from trtmc._base.packaged import find_installed
from trtmc._cuda import device
from trtmc._library.device_code import architectures_in, runs_on
from trtmc._plugin.library import load_plugin
from trtmc.byok.kernel import Kernel, load_kernel
from trtmc.errors import KernelError

PREFIX = "trtmc."
_OLDEST_ARCHITECTURE = 80


def manifests() -> dict[str, Path]:
    """Returns each shipped kernel's manifest, by its name. Its library lies beside that."""
    folder = find_installed("trtmc_kernels")
    if folder is None:
        raise KernelError(
            "trtmc's own kernels are not installed; install it with pip, or depend on "
            "@trtmc//kernels:installed"
        )
    return {path.stem: path for path in sorted(folder.glob("*.json"))}


def names() -> list[str]:
    """Lists the kernels that come with trtmc.

    Returns:
        Their names, for `load`.

    Raises:
        KernelError: If they are not installed.
    """
    return list(manifests())


def load(name: str, function: str = "run") -> Kernel:
    """Loads one of the kernels that come with trtmc.

    Args:
        name: One of `names()`.
        function: A function of its library.

    Returns:
        The kernel. Engines know it as `trtmc.NAME`, followed by `.FUNCTION` unless that is `run`.

    Raises:
        KernelError: If there is no such kernel or function.
    """
    if name not in (found := manifests()):
        raise KernelError(f"trtmc has no kernel {name!r}, only {', '.join(found)}")
    own = PREFIX + name + ("" if function == "run" else f".{function}")
    return load_kernel(found[name].with_suffix(".so"), function, name=own)


@functools.cache
def runs_here(name: str) -> bool:
    """Whether a kernel has code for this machine's GPU, or if there is none, for the oldest."""
    gpu = _OLDEST_ARCHITECTURE if device.why_no_gpu() else device.describe_gpu().architecture
    code = architectures_in(manifests()[name].with_suffix(".so").read_bytes())
    return any(runs_on(each, gpu) for each in code)


def find_shipped(kernel_name: str) -> tuple[Path, str] | None:
    """Returns the library and the function of a kernel that comes with trtmc."""
    name, _, function = kernel_name.removeprefix(PREFIX).partition(".")
    if not kernel_name.startswith(PREFIX) or name not in (found := manifests()):
        return None
    return found[name].with_suffix(".so"), function or "run"


def load_if_shipped(kernel_name: str) -> None:
    if (found := find_shipped(kernel_name)) and not load_plugin().is_loaded(kernel_name):
        load_kernel(*found, name=kernel_name)
