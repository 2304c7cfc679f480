"""TensorRT's engine and execution context, with every tensor in its true type."""

import dataclasses
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from trtmc._base import dtypes
from trtmc._cuda import device
from trtmc._cuda.device import DeviceArray
from trtmc._signature.call import TensorType
from trtmc._signature.model import MAX_ALIGNMENT
from trtmc._tensorrt.adapter import TensorRT
from trtmc._tensorrt.engine_edges import Edges
from trtmc._tensorrt.kernel_scopes import current_scope, kernel_scope
from trtmc._tensorrt.plan_contents import UNLESS_TRUSTED, embeds_plugin
from trtmc.errors import KernelError, TrtmcError

# A CUDA graph's capture allows no allocation. There, TensorRT is offered what is aligned to this.
_LEAST_ALIGNMENT = 16
_creation_lock = threading.Lock()


class LoadedEngine:
    def __init__(self, tensorrt: TensorRT, plan: Any, allows_host_code: bool = False) -> None:
        self.tensorrt = tensorrt
        # 8.6 takes such a plan whatever its runtime allows.
        if not allows_host_code and embeds_plugin(plan):
            raise KernelError(f"the plan holds native code, {UNLESS_TRUSTED}")
        tensorrt.require_gpu()
        tensorrt.clear_errors()
        self.gpu, self.scope = device.current_device(), current_scope()
        with _creation_lock:
            tensorrt.runtime.engine_host_code_allowed = allows_host_code
            self.engine = engine = tensorrt.runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise tensorrt.failure("could not load the engine")
        trt = tensorrt.module
        names = [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
        edges = Edges.read(engine.name, names)
        self.carriers = edges.carriers
        self.on_host = {
            n for n in names if engine.get_tensor_location(n) == trt.TensorLocation.HOST
        }
        self.inputs: dict[str, TensorType] = {}
        self.outputs: dict[str, TensorType] = {}
        for name in names:
            is_input = engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            table = self.inputs if is_input else self.outputs
            table[name] = self.true_type(name, self.declared_shape(name))
        # TensorRT itself tells them only from 10.15 on, but does so for a plan with no record too.
        self.aliases = (edges.updates if tensorrt.has_aliasing else {}) | {
            name: source
            for name in self.outputs
            if (source := tensorrt.aliased_input(engine, name))
        }
        self.updates = edges.updates | self.aliases
        self._ranges = [
            {
                name: [self.true_type(name, each).shape for each in self._range(name, profile)]
                for name in self.inputs
            }
            for profile in range(engine.num_optimization_profiles)
        ]

    def declared_shape(self, name: str) -> tuple[int, ...]:
        shape = self.engine.get_tensor_shape(name)
        if shape.__len__() < 0:  # on 8.6, for a fixed input of an engine whose sizes depend on data
            context = self.engine.create_execution_context_without_device_memory()
            shape = context.get_tensor_shape(name)
        return tuple(shape)

    def _range(self, name: str, profile: int) -> list[Any]:
        shape = self.declared_shape(name)
        return self.engine.get_tensor_profile_shape(name, profile) if -1 in shape else [shape] * 3

    def true_type(self, name: str, shape: Any) -> TensorType:
        if name in self.carriers:
            return self.carriers[name].true_type(tuple(shape))
        return TensorType(dtypes.parse_dtype(self.engine.get_tensor_dtype(name)), tuple(shape))

    def opt_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: shapes[1] for name, shapes in self._ranges[0].items()}

    def profile_for(self, inputs: Mapping[str, DeviceArray | np.ndarray]) -> int:
        """Returns the first optimization profile that admits the inputs' shapes."""
        cause = ""
        for profile in range(len(self._ranges)):
            for name, (min_shape, _, max_shape) in self._ranges[profile].items():
                shape = inputs[name].shape
                if len(shape) != len(min_shape) or not all(
                    a <= size <= b for a, size, b in zip(min_shape, shape, max_shape, strict=True)
                ):
                    span = f"{list(min_shape)}" + (
                        f" to {list(max_shape)}" if max_shape != min_shape else ""
                    )
                    cause = f"the input {name!r} has the shape {list(shape)}, but must have {span}"
                    break
            else:
                return profile
        raise ValueError(cause)


def _make_allocator(trt: Any) -> Any:
    class Allocator(trt.IOutputAllocator):
        """For an output whose size depends on the data."""

        def __init__(self) -> None:
            trt.IOutputAllocator.__init__(self)
            self.memory: DeviceArray | None = None
            self.shape: tuple[int, ...] = ()

        def reallocate_output(self, _name: str, _memory: Any, size: int, *_: Any) -> int:
            self.memory = DeviceArray.empty((size,), dtypes.UINT8)
            return self.memory.pointer

        reallocate_output_async = reallocate_output

        def notify_shape(self, _name: str, shape: Any) -> None:
            self.shape = tuple(shape)

    return Allocator()


class Context:
    """An execution context of one profile.

    Bind the inputs, then the outputs, then execute. A binding lasts until the next one.
    """

    def __init__(self, loaded: LoadedEngine, profile: int) -> None:
        self._loaded = loaded
        self._tensorrt = tensorrt = loaded.tensorrt
        tensorrt.clear_errors()
        # TensorRT may make a plugin only for the context.
        with _creation_lock, kernel_scope(loaded.scope):
            self._context = loaded.engine.create_execution_context()
            if self._context is None:
                raise tensorrt.failure("could not make an execution context")
            if profile:
                stream = device.Stream()
                if not self._context.set_optimization_profile_async(profile, stream.handle):
                    raise tensorrt.failure(f"could not select profile {profile}")
                stream.synchronize()
        self._bound: dict[str, DeviceArray] = {}
        # What TensorRT is given in a tensor's place: a larger buffer, or one on the host.
        self._stand_ins: dict[str, Any] = {}
        self._allocators: dict[str, Any] = {}
        self._shapes_known = False
        self.is_captured = False

    def output_type(self, name: str) -> TensorType:
        if not self._shapes_known:
            self._tensorrt.clear_errors()
            if not self._tensorrt.infer_shapes(self._context):
                raise self._tensorrt.failure("cannot run the engine on inputs of these shapes")
            self._shapes_known = True
        shape = self._context.get_tensor_shape(name)
        if shape.__len__() < 0:  # on TensorRT 8.6, where a plugin reads a size from the data
            return self._loaded.outputs[name]
        return self._loaded.true_type(name, shape)

    def bind(self, name: str, array: DeviceArray) -> None:
        loaded = self._loaded
        is_input = name in loaded.inputs
        what = f"the {'input' if is_input else 'output'} {name!r}"
        wanted = loaded.inputs[name] if is_input else self.output_type(name)
        if not is_input and -1 in wanted.shape:
            raise ValueError(f"the size of {what} depends on the data; let the engine allocate it")
        if array.dtype != wanted.dtype or not wanted.admits(array.shape):
            raise ValueError(f"{what} must be {wanted}, not {TensorType(array.dtype, array.shape)}")
        if array.device != loaded.gpu:
            raise ValueError(f"{what} is on GPU {array.device}, and the engine on {loaded.gpu}")
        carrier = loaded.carriers.get(name)
        shape = carrier.carrying_shape(array.shape) if carrier else array.shape
        if is_input:
            self._shapes_known = False
            if -1 in wanted.shape and not self._context.set_input_shape(name, shape):
                raise self._tensorrt.failure(f"refused the shape of {what}")
        self._bound[name] = array
        if not self._context.set_tensor_address(name, self._address(name, array, shape)):
            raise self._tensorrt.failure(f"refused the address of {what}")

    def _address(self, name: str, array: DeviceArray, shape: tuple[int, ...]) -> int:
        loaded = self._loaded
        self._stand_ins.pop(name, None)
        if name in loaded.on_host:
            device.call("cuCtxSynchronize")
            self._stand_ins[name] = array.numpy()
            return int(self._stand_ins[name].ctypes.data)
        source = loaded.aliases.get(name)
        if source is not None:
            if array.pointer != self._bound[source].pointer:
                raise ValueError(
                    f"the output {name!r} updates {source!r}, so it must be that tensor"
                )
            if source in self._stand_ins:
                self._stand_ins[name] = self._stand_ins[source]
            return int(self._context.get_tensor_address(source))
        needed = device.byte_size(shape, dtypes.INT32 if name in loaded.carriers else array.dtype)
        # TensorRT may touch all of a carrier, wants an address when it is empty, and alignment.
        alignment = _LEAST_ALIGNMENT if self.is_captured else MAX_ALIGNMENT
        if needed > array.nbytes or not array.pointer or array.pointer % alignment:
            self._stand_ins[name] = DeviceArray.empty((needed,), dtypes.UINT8)
            return int(self._stand_ins[name].pointer)
        return array.pointer

    def execute(self, stream: int) -> dict[str, DeviceArray]:
        """Returns the outputs that were not bound, as their size depends on the data."""
        loaded = self._loaded
        for name in loaded.outputs.keys() - self._bound.keys() - self._allocators.keys():
            self._allocators[name] = _make_allocator(self._tensorrt.module)
            self._context.set_output_allocator(name, self._allocators[name])
        for name, stand_in in self._stand_ins.items():
            if name in loaded.inputs and name not in loaded.on_host:
                device.copy(
                    stand_in.pointer, self._bound[name].pointer, self._bound[name].nbytes, stream
                )
        self._tensorrt.clear_errors()
        if not self._context.execute_async_v3(stream):
            raise self._tensorrt.failure("could not run the engine")
        # Some of TensorRT's layers run a plugin, and drop its status.
        self._tensorrt.raise_kernel_error()
        for name, stand_in in self._stand_ins.items():
            if name in loaded.outputs and isinstance(stand_in, np.ndarray):
                self._bound[name].upload(stand_in)
            elif name in loaded.outputs:
                device.copy(
                    self._bound[name].pointer, stand_in.pointer, self._bound[name].nbytes, stream
                )
        return {name: self._allocated(name, stream) for name in self._allocators}

    def layer_microseconds(self, stream: int) -> dict[str, float]:
        """Runs once more, under TensorRT's profiler, which waits for each layer."""
        trt, times = self._tensorrt.module, {}

        class Profiler(trt.IProfiler):  # type: ignore[name-defined]
            def report_layer_time(self, name: str, milliseconds: float) -> None:
                times[name] = 1000 * milliseconds

        self._context.profiler = self._profiler = Profiler()
        self.execute(stream)
        device.call("cuStreamSynchronize", stream)
        return times

    def _allocated(self, name: str, stream: int) -> DeviceArray:
        device.call("cuStreamSynchronize", stream)
        allocator = self._allocators[name]
        true = self._loaded.true_type(name, allocator.shape)
        memory, allocator.memory = allocator.memory, None
        if 0 in true.shape:
            return DeviceArray.empty(true.shape, true.dtype)
        if memory is None:
            raise TrtmcError(f"{self._tensorrt} did not allocate the output {name!r}")
        return dataclasses.replace(memory, shape=true.shape, dtype=true.dtype)
