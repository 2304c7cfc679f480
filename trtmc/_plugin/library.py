"""The process's one copy of libtrtmc_byok_tvm_ffi.so, and its C interface."""

import contextlib
import ctypes
import functools
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

from trtmc._base.elf import read_exports
from trtmc._base.files import PathLike, existing_file
from trtmc._base.packaged import packaged, tvm_ffi_folder
from trtmc._cuda import dlpack
from trtmc._cuda.device import DeviceArray
from trtmc._signature.model import MAX_RANK
from trtmc.errors import KernelError, TrtmcError

LIBRARY_NAME = "libtrtmc_byok_tvm_ffi.so"

_MAX_NAME_LENGTH = 256


def check_kernel_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(
        f"[A-Za-z0-9_.@-]{{1,{_MAX_NAME_LENGTH}}}", name
    ):
        raise ValueError(
            f"{name!r} is no kernel name; use 1 to {_MAX_NAME_LENGTH} letters, digits and any of "
            "_ . @ -"
        )
    return name


def _opened(soname: str) -> Path | None:
    """Returns the file of the library with that SONAME that the process loaded first, if any."""
    try:
        handle = ctypes.CDLL(soname, os.RTLD_NOLOAD)._handle
    except OSError:
        return None
    link_map = ctypes.cast(handle, ctypes.POINTER(ctypes.c_char_p))  # its address, then its name
    return Path(os.fsdecode(link_map[1]))


def _load_tvm_ffi() -> None:
    """Loads Python's libtvm_ffi.so for all to share, unless the process has one."""
    if not _opened("libtvm_ffi.so"):
        ctypes.CDLL(str(tvm_ffi_folder() / "lib/libtvm_ffi.so"), os.RTLD_GLOBAL)


_NetworkCheck = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)


class Plugin:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.bound: dict[str, tuple[Path, str]] = {}  # each name's library and function
        # For a draft's number: a function that says why its network must not be built.
        self.network_checks: MutableMapping[int, Callable[[], str | None]]
        self.network_checks = weakref.WeakValueDictionary()
        _load_tvm_ffi()
        try:
            self.library = ctypes.CDLL(LIBRARY_NAME if _opened(LIBRARY_NAME) else str(path))
        except OSError as error:
            raise TrtmcError(f"cannot load the plugin library: {error}") from None
        self._faults, self._callback = threading.local(), _NetworkCheck(self._check_network)
        if hasattr(self.library, "trtmc_set_network_check"):  # an older plugin lacks it
            self.library.trtmc_set_network_check(self._callback)
        self.library.trtmc_take_error.restype = ctypes.c_char_p
        self.library.trtmc_layer_create.restype = ctypes.c_void_p
        self.library.trtmc_layer_workspace.restype = ctypes.c_int64

    def _check_network(self, draft: int) -> int | None:
        check = self.network_checks.get(draft)
        if not (fault := check and check()):
            return None
        self._faults.text = ctypes.create_string_buffer(fault.encode(errors="replace"))
        return ctypes.addressof(self._faults.text)

    def create_layer(self, kernel_name: str, shape_spec: str) -> "StandaloneLayer":
        handle = self.library.trtmc_layer_create(kernel_name.encode(), shape_spec.encode())
        if handle is None:
            raise ValueError(self.take_error())
        return StandaloneLayer(self, ctypes.c_void_p(handle))

    def check_layer(self, kernel_name: str, shape_spec: str) -> None:
        """Raises now what TensorRT would only log when it builds."""
        self.create_layer(kernel_name, shape_spec)

    def revise_draft(self, kernel_name: str, number: int, shape_spec: str) -> None:
        revise = self.library.trtmc_draft_revise
        if revise(kernel_name.encode(), ctypes.c_int64(number), shape_spec.encode()) != 0:
            raise KernelError(self.take_error())

    def load_kernel(self, library: Path, function: str, kernel_name: str) -> None:
        self._load(self.library.trtmc_load_byok_kernel, library, function, kernel_name)
        self.bound[kernel_name] = library, function

    @contextlib.contextmanager
    def scope(self, kernels: Mapping[str, tuple[Path, str]]) -> Iterator[None]:
        if self.library.trtmc_open_kernel_scope() != 0:
            raise KernelError(self.take_error())
        try:
            for name, (library, function) in kernels.items():
                self._load(self.library.trtmc_load_scoped_kernel, library, function, name)
            yield
        finally:
            self.library.trtmc_close_kernel_scope()

    def _load(self, load: Any, library: Path, function: str, kernel_name: str) -> None:
        check_kernel_name(kernel_name)
        if not isinstance(function, str) or not function or "\0" in function:
            raise ValueError(f"{function!r} is no function name; name one that {library} exports")
        if load(os.fsencode(library), os.fsencode(function), kernel_name.encode()) != 0:
            raise KernelError(self.take_error())

    def engine_has_kernel(self, kernel_name: str, engine_id: str) -> bool:
        """Whether a scope or a manifest gives it to an engine that is loaded now."""
        if not hasattr(self.library, "trtmc_engine_has_kernel"):
            return False  # --runtime-root can name an older plugin
        found = self.library.trtmc_engine_has_kernel(kernel_name.encode(), engine_id.encode())
        if found < 0:
            raise KernelError(self.take_error())
        return bool(found)

    def is_loaded(self, kernel_name: str) -> bool:
        return bool(self.library.trtmc_is_kernel_loaded(kernel_name.encode()))

    def check_counts(self) -> None:
        """Raises if a kernel whose work has ended has counted beyond its bound."""
        # --runtime-root can name an older plugin.
        if getattr(self.library, "trtmc_check_counts", int)() != 0:
            raise KernelError(self.take_error())

    def take_error(self) -> str | None:
        """Returns this thread's latest error, and forgets it."""
        message: bytes | None = self.library.trtmc_take_error()
        return message.decode(errors="replace") if message is not None else None


class _Tensor(ctypes.Structure):
    """trtmc::Tensor."""

    _fields_ = (
        ("rank", ctypes.c_int),
        ("dims", ctypes.c_int64 * MAX_RANK),
        ("dtype", dlpack.DataType),
        ("data", ctypes.c_void_p),
    )


def _tensors(arrays: Sequence[DeviceArray]) -> Any:
    entries = (_Tensor(len(a.shape), a.shape, dlpack.data_type(a.dtype), a.pointer) for a in arrays)
    return (_Tensor * len(arrays))(*entries)


class StandaloneLayer:
    """A layer that belongs to no engine."""

    def __init__(self, plugin: Plugin, handle: ctypes.c_void_p) -> None:
        self._plugin = plugin
        self._handle = handle
        weakref.finalize(self, plugin.library.trtmc_layer_destroy, handle)

    def workspace_bytes(self, inputs: Sequence[DeviceArray]) -> int:
        size: int = self._plugin.library.trtmc_layer_workspace(self._handle, _tensors(inputs))
        if size < 0:
            raise KernelError(self._plugin.take_error())
        return size

    def run(
        self,
        inputs: Sequence[DeviceArray],
        outputs: Sequence[DeviceArray],
        workspace: int,
        stream: int,
    ) -> None:
        addresses = ctypes.c_void_p(workspace), ctypes.c_void_p(stream)
        run = self._plugin.library.trtmc_layer_run
        if run(self._handle, _tensors(inputs), _tensors(outputs), *addresses) != 0:
            raise KernelError(self._plugin.take_error())


@functools.cache
def _checked_plugin_path(path: str) -> Path:
    library = existing_file(path, "plugin library")
    if "trtmc_load_byok_kernel" not in read_exports(library).functions:
        raise ValueError(f"{path} is not trtmc's plugin library; name {LIBRARY_NAME}, or nothing")
    return library


_lock = threading.Lock()
_plugin: Plugin | None = None


def load_plugin(path: PathLike | None = None) -> Plugin:
    """Returns the process's plugin library, which it loads the first time.

    The first copy that anything opened serves the process: TensorRT holds one plugin of a name.
    """
    global _plugin
    named = None if path is None else _checked_plugin_path(os.fspath(path))
    with _lock:
        if _plugin is None:
            _plugin = Plugin(_opened(LIBRARY_NAME) or named or packaged(f"lib/{LIBRARY_NAME}"))
        if named and named != _plugin.path and hasattr(_plugin.library, "trtmc_add_folder"):
            ctypes.CDLL(str(named))  # it hands the kernels of its folder to the first copy
        return _plugin
