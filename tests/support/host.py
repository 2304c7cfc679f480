"""Runs a kernel in tests/host, through either of the plugin's adapters."""

import ctypes

import numpy as np

from tests.support.files import CPU_KERNELS, PLUGIN, ROOT
from trtmc._base import dtypes
from trtmc._cuda import device
from trtmc._plugin.library import load_plugin
from trtmc._signature.call import TensorType
from trtmc._signature.carriers import Carrier
from trtmc._signature.contract import shape_spec
from trtmc.byok.kernel import call_of, named_arguments
from trtmc.errors import KernelError

# In the order of TensorRT's DataType.
_TYPES = [
    dtypes.parse_dtype(n)
    for n in [
        "fp32",
        "fp16",
        "int8",
        "int32",
        "bool",
        "uint8",
        "fp8",
        "bf16",
        "int64",
        "int4",
        "fp4",
    ]
]
_NATIVE = {2: {_TYPES[i] for i in (0, 1, 3)}, 3: set(_TYPES) - {dtypes.BOOL, dtypes.UINT8}}
_POISON = 0xA5

_library = ctypes.CDLL(str(ROOT / "tests/host/test_host.so"))
_library.host_build.restype = ctypes.c_char_p
_library.host_workspace.restype = ctypes.c_size_t
_library.host_run.restype = ctypes.c_bool


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("rank", ctypes.c_int32),
        ("dims", ctypes.c_int64 * 8),
        ("type", ctypes.c_int32),
        ("data", ctypes.c_void_p),
    )


def _tensors(types):
    entries = (_Tensor(len(each.shape), each.shape, _TYPES.index(each.dtype)) for each in types)
    return (_Tensor * len(types))(*entries)


class _Memory:
    def __init__(self, size, on_gpu, array=None):
        self.raw = np.full(size + 1, _POISON, np.uint8)
        if array is not None:
            packed = device.packed_bytes(array)
            self.raw[: packed.size] = packed
        self.gpu = device.DeviceArray.from_numpy(self.raw) if on_gpu else None
        self.pointer = self.gpu.pointer if on_gpu else self.raw.ctypes.data

    def read(self, type_):
        raw = self.gpu.numpy() if self.gpu else self.raw
        assert raw[-1] == _POISON
        return device.unpacked(
            raw[: device.byte_size(type_.shape, type_.dtype)], type_.shape, type_.dtype
        )


class Layer:
    """Built from a contract, for inputs from the types `min_types` to `max_types`."""

    def __init__(self, version, name, spec, min_types, max_types=None):
        load_plugin().take_error()
        self._engine = ctypes.c_void_p()
        spec = spec.encode()
        ends = _tensors(min_types), _tensors(max_types or min_types)
        arguments = bytes(PLUGIN), name.encode(), spec, len(spec), len(min_types), *ends
        if cause := _library.host_build(version, *arguments, ctypes.byref(self._engine)):
            raise KernelError(load_plugin().take_error() or cause.decode())
        self.workspace = _library.host_workspace(self._engine)
        if self.workspace >> 48:
            raise KernelError(load_plugin().take_error())
        count = _library.host_num_outputs(self._engine)
        self.aliases = [_library.host_alias(self._engine, i) for i in range(count)]
        self.size_tensors = [_library.host_size_tensor(self._engine, i) for i in range(count)]

    def __del__(self):
        _library.host_destroy(self._engine)

    def run(self, types, arrays, on_gpu=False, shared=None, stream=0):
        """Returns each output's type and memory. `shared` gives an output an input's memory."""
        inputs, outputs = _tensors(types), (_Tensor * len(self.aliases))()
        _library.host_infer(self._engine, inputs, outputs)
        made = [TensorType(_TYPES[each.type], tuple(each.dims[: each.rank])) for each in outputs]
        sizes = [device.byte_size(each.shape, each.dtype) for each in (*types, *made)]
        memory = [
            _Memory(size, on_gpu, a)
            for size, a in zip(sizes, [*arrays, *[None] * len(made)], strict=True)
        ]
        for output, source in enumerate(shared or self.aliases):
            if source is not None and source >= 0:
                memory[len(types) + output] = memory[source]
        for tensor, each in zip((*inputs, *outputs), memory, strict=True):
            tensor.data = each.pointer
        workspace = _Memory(self.workspace, on_gpu)
        pointers = ctypes.c_void_p(workspace.pointer), ctypes.c_void_p(stream)
        if not _library.host_run(self._engine, inputs, outputs, *pointers):
            raise KernelError(load_plugin().take_error())
        workspace.read(TensorType(dtypes.UINT8, (0,)))
        for i, source in ((i, each) for i, each in enumerate(self.size_tensors) if each >= 0):
            rows = int(memory[len(types) + source].read(made[source]))
            made[i] = TensorType(made[i].dtype, (rows, *made[i].shape[1:]))
        return list(zip(made, memory[len(types) :], strict=True))


def type_of(array):
    return TensorType(dtypes.parse_dtype(array.dtype), array.shape)


def run_kernel(version, kernel, inputs, scalars=None, min_rows=1, stream=0):
    """The layer is built with the first axis of each input dynamic, from `min_rows` up."""

    def carrier(true):
        odd = true.dtype.bits == 4 and true.shape[-1] % 2
        return Carrier.of(true) if odd or true.dtype not in _NATIVE[version] else None

    def with_rows(array, rows):
        return TensorType(type_of(array).dtype, (rows, *array.shape[1:]) if array.ndim else ())

    def carried(true, by):
        return by.carrying_type(true) if by else true

    declared = {name: with_rows(each, -1) for name, each in inputs.items()}
    call = call_of(kernel, named_arguments(kernel, (), declared | (scalars or {})))
    ins, outs = (
        [carrier(each) for each in declared.values()],
        [carrier(each.counted_type) for each in call.outputs],
    )
    spec = shape_spec(call, [each.ndim for each in inputs.values()], ins, outs)
    low = [
        carried(with_rows(each, min_rows), by)
        for each, by in zip(inputs.values(), ins, strict=True)
    ]
    high = [carried(type_of(each), by) for each, by in zip(inputs.values(), ins, strict=True)]
    layer = Layer(version, kernel.name, spec, low, high)
    on_gpu = kernel.library != CPU_KERNELS
    # The copy into another buffer is the driver's, so the CPU always shares one.
    shared = None if on_gpu else [each.updates for each in call.outputs]
    results = layer.run(high, inputs.values(), on_gpu, shared, stream)
    return [
        memory.read(by.true_type(type_.shape) if by else type_)
        for (type_, memory), by in zip(results, outs, strict=True)
    ]
