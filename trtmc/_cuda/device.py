"""The GPU, its memory and its streams, through the CUDA driver."""

import contextlib
import ctypes
import functools
import math
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._base.dtypes import DType, parse_dtype
from trtmc._cuda import dlpack
from trtmc.errors import TrtmcError


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str  # such as "9.0"

    @property
    def architecture(self) -> int:
        """The capability as compilers name it, such as 90."""
        return int(self.capability.replace(".", ""))

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability})"


@functools.cache
def _driver_or_cause() -> Any:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "the NVIDIA driver (libcuda.so.1) is not installed"
    from cuda.bindings import driver

    (status,) = driver.cuInit(0)
    return driver if status == 0 else f"the NVIDIA driver reports {status.name}"


def why_no_gpu() -> str | None:
    """Tells why this process cannot use a GPU.

    Returns:
        The cause, or None if it can.
    """
    found = _driver_or_cause()
    return found if isinstance(found, str) else None


def driver() -> Any:
    if cause := why_no_gpu():
        raise TrtmcError(f"this needs a GPU, and {cause}")
    return _driver_or_cause()


def call(function: str, *arguments: Any) -> Any:
    """Calls a function of the driver, and returns its first result, if it has one."""
    status, *results = getattr(driver(), function)(*arguments)
    if status != 0:
        raise TrtmcError(f"{function} failed: {driver().cuGetErrorString(status)[1].decode()}")
    return results[0] if results else None


def driver_version() -> str:
    version = call("cuDriverGetVersion")
    return f"{version // 1000}.{version % 1000 // 10}"


def current_device() -> int:
    status, device = driver().cuCtxGetDevice()
    return int(device) if status == 0 else 0


@functools.cache
def _primary_context(device: int) -> Any:
    return call("cuDevicePrimaryCtxRetain", device)


def activate(device: int | None = None) -> int:
    """Makes a device's primary context, which TensorRT and torch use too, this thread's."""
    device = current_device() if device is None else device
    call("cuCtxSetCurrent", _primary_context(device))
    return device


def attribute(name: str, device: int) -> int:
    member = getattr(driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", member, device))


def describe_gpu(device: int | None = None) -> Gpu:
    device = current_device() if device is None else device
    name = call("cuDeviceGetName", 256, device).split(b"\0")[0].decode()
    major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}", device) for part in ("MAJOR", "MINOR"))
    return Gpu(name, f"{major}.{minor}")


def list_gpus() -> list[Gpu]:
    return [] if why_no_gpu() else [describe_gpu(i) for i in range(call("cuDeviceGetCount"))]


def require_free_memory(size: int, what: str) -> None:
    """Raises TrtmcError if the current GPU has fewer bytes free."""
    activate()
    if size > (free := int(call("cuMemGetInfo"))):
        raise TrtmcError(
            f"{what} need {size / 1e9:.1f} GB of GPU memory, but {describe_gpu().name} has "
            f"{free / 1e9:.1f} GB free; free some, or use a smaller batch, length or model"
        )


def _release_with(owner: object, function: str, handle: Any) -> None:
    # At exit the driver frees everything itself, and may be gone already.
    weakref.finalize(owner, getattr(driver(), function), handle).atexit = False


class Stream:
    """A CUDA stream that is ordered with the default one, on which blocking copies run."""

    def __init__(self) -> None:
        activate()
        self.handle = int(call("cuStreamCreate", 0))
        _release_with(self, "cuStreamDestroy", self.handle)

    def synchronize(self) -> None:
        call("cuStreamSynchronize", self.handle)


class Event:
    def __init__(self) -> None:
        self._handle = call("cuEventCreate", 0)
        _release_with(self, "cuEventDestroy", self._handle)

    def record(self, stream: int) -> None:
        call("cuEventRecord", self._handle, stream)

    def synchronize(self) -> None:
        call("cuEventSynchronize", self._handle)

    def microseconds_since(self, start: "Event") -> float:
        self.synchronize()
        return 1000 * float(call("cuEventElapsedTime", start._handle, self._handle))


class Graph:
    """A CUDA graph of what `work` queues on the stream that it is given."""

    def __init__(self, work: Callable[[int], object]) -> None:
        # On a stream that the default one does not wait for, other threads cannot spoil it.
        stream = call("cuStreamCreate", 1)
        mode = driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        call("cuStreamBeginCapture", stream, mode)
        try:
            work(int(stream))
        finally:
            status, self.definition = driver().cuStreamEndCapture(stream)
            call("cuStreamDestroy", stream)
        if status != 0:
            raise TrtmcError(f"the work cannot be captured in a CUDA graph: {status.name}")
        _release_with(self, "cuGraphDestroy", self.definition)
        self._handle = call("cuGraphInstantiate", self.definition, 0)
        _release_with(self, "cuGraphExecDestroy", self._handle)

    def launch(self, stream: int) -> None:
        call("cuGraphLaunch", self._handle, stream)


def graphed_alike(works: Sequence[Callable[[int], object]]) -> list[Callable[[int], object]]:
    """Captures each in a CUDA graph, or if one cannot be, returns all as they are.

    Each must have run once. TensorRT 8.6 refuses some engines whose shapes are dynamic.
    """
    if os.environ.get("TRTMC_DEBUG", "") not in ("", "0"):  # it can check nothing in a graph
        return list(works)
    try:
        return [Graph(each).launch for each in works]
    except TrtmcError:
        return list(works)


class SharedIntegers:
    """int32 values in the host's memory, which a kernel can write at the same address."""

    def __init__(self, count: int) -> None:
        self.pointer = int(call("cuMemAllocHost", 4 * count))
        _release_with(self, "cuMemFreeHost", self.pointer)
        self.values = (ctypes.c_int32 * count).from_address(self.pointer)


def copy(target: int, source: int, size: int, stream: int) -> None:
    if size:
        call("cuMemcpyDtoDAsync", target, source, size, stream)


def byte_size(shape: tuple[int, ...], dtype: DType) -> int:
    return -(-math.prod(shape) * dtype.bits // 8)


def packed_bytes(array: np.ndarray) -> np.ndarray:
    """Returns an array's bytes as a kernel sees them: 4-bit values in pairs, the low half first."""
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if parse_dtype(array.dtype).bits != 4:
        return raw
    halves = np.append(raw & 0xF, np.zeros(raw.size % 2, np.uint8))
    packed: np.ndarray = halves[0::2] | halves[1::2] << 4
    return packed


def unpacked(raw: np.ndarray, shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    if dtype.bits == 4:
        raw = np.stack([raw & 0xF, raw >> 4], axis=-1).reshape(-1)[: math.prod(shape)]
    return raw.view(dtype.numpy).reshape(shape)


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """A dense tensor in GPU memory, which other libraries can take through DLPack.

    Attributes:
        pointer: The address of its first element.
        shape: Its sizes.
        dtype: The type of its elements.
        device: The index of its GPU.
    """

    pointer: int
    shape: tuple[int, ...]
    dtype: DType
    device: int
    owner: object  # keeps the memory alive

    @classmethod
    def empty(cls, shape: tuple[int, ...], dtype: Any) -> "DeviceArray":
        """Allocates a tensor on the current GPU.

        Args:
            shape: Its sizes.
            dtype: A name such as `"fp16"`, or NumPy's, torch's or TensorRT's own type.

        Returns:
            The tensor, whose values are undefined.

        Raises:
            TrtmcError: If there is no GPU, or too little memory.
        """
        dtype = parse_dtype(dtype)
        device = activate()
        # TensorRT wants an address even for an empty tensor.
        pointer = int(call("cuMemAlloc", max(byte_size(shape, dtype), 1)))
        owner = _Allocation()
        _release_with(owner, "cuMemFree", pointer)
        return cls(pointer, tuple(shape), dtype, device, owner)

    @classmethod
    def from_numpy(cls, array: np.ndarray) -> "DeviceArray":
        """Copies an array to the current GPU.

        Args:
            array: Of any type that a kernel can have.

        Returns:
            The copy.

        Raises:
            TrtmcError: If there is no GPU, or too little memory.
        """
        result = cls.empty(array.shape, array.dtype)
        result.upload(array)
        return result

    @property
    def nbytes(self) -> int:
        return byte_size(self.shape, self.dtype)

    def upload(self, array: np.ndarray) -> None:
        """Overwrites the first bytes."""
        raw = packed_bytes(array)
        assert raw.size <= self.nbytes
        if raw.size:
            call("cuMemcpyHtoD", self.pointer, raw.ctypes.data, raw.size)

    def fill(self, byte: int) -> None:
        call("cuMemsetD8", self.pointer, byte, self.nbytes)

    def numpy(self) -> np.ndarray:
        """Copies the tensor to the host.

        Returns:
            A new array.
        """
        raw = np.empty(self.nbytes, np.uint8)
        if raw.size:
            call("cuMemcpyDtoH", raw.ctypes.data, self.pointer, raw.size)
        return unpacked(raw, self.shape, self.dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self.device

    def __dlpack__(self, *, stream: int | None = None, **_: Any) -> Any:
        if stream != -1:
            call("cuCtxSynchronize")  # which stream last wrote to it is not known
        return dlpack.make_capsule(self.pointer, self.shape, self.dtype, self.device, self.owner)


class _Allocation:
    pass


def stream_handle(stream: Any) -> int:
    """Takes a raw handle, or a stream of torch's, CuPy's or cuda-python's."""
    for name in ("cuda_stream", "ptr", "handle"):
        stream = getattr(stream, name, stream)
    return int(stream)


def is_on_gpu(tensor: Any) -> bool:
    locate = None if isinstance(tensor, np.ndarray) else getattr(tensor, "__dlpack_device__", None)
    return locate is not None and locate()[0] in (dlpack.CUDA, dlpack.CUDA_MANAGED)


@contextlib.contextmanager
def using_device(device: int | None) -> Iterator[None]:
    previous = call("cuCtxGetCurrent")
    activate(device)
    try:
        yield
    finally:
        if int(previous):
            call("cuCtxSetCurrent", previous)


def using_device_of(tensors: Iterable[Any]) -> contextlib.AbstractContextManager[None]:
    return using_device(next((t.__dlpack_device__()[1] for t in tensors if is_on_gpu(t)), None))


def view_of(tensor: Any, what: str, stream: int) -> DeviceArray:
    """Returns a GPU tensor's own memory, ready for work on `stream`."""
    if isinstance(tensor, DeviceArray):
        return tensor
    if not is_on_gpu(tensor):
        raise ValueError(f"{what} must be a tensor on the GPU, not this {type(tensor).__name__}")
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    capsule = tensor.__dlpack__(stream=stream or 1)  # DLPack's number for the default stream
    return DeviceArray(*dlpack.read_capsule(capsule, what), owner=capsule)


def to_host(tensor: Any, what: str) -> np.ndarray:
    if isinstance(tensor, np.ndarray | np.generic):
        return np.asarray(tensor)
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(
            f"{what} must be a NumPy array or a DLPack tensor, not {type(tensor).__name__}"
        )
    return np.from_dlpack(tensor)


def to_gpu(tensor: Any, what: str, stream: int) -> DeviceArray:
    """Returns a GPU tensor itself, or a copy of one on the host."""
    if is_on_gpu(tensor):
        return view_of(tensor, what, stream)
    array = DeviceArray.from_numpy(to_host(tensor, what))
    call("cuStreamSynchronize", 0)  # the copy may still be under way, and `stream` may not wait
    return array
