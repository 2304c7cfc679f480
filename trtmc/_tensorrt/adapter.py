"""TensorRT 8.6, 10 and 11 and TensorRT-RTX behind one face. No other module tests a version."""

import collections
import contextlib
import ctypes
import functools
import importlib.util
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from trtmc._base import dtypes
from trtmc._base.dtypes import DType
from trtmc._base.extras import missing, require
from trtmc._base.log import relay_tensorrt
from trtmc._base.packaged import packaged
from trtmc._cuda import device
from trtmc._plugin.library import Plugin, load_plugin
from trtmc._signature.call import TensorType
from trtmc._tensorrt.network_notes import NetworkNotes
from trtmc._tensorrt.onnx_graft import PluginLayer, graft_plugins
from trtmc.errors import KernelError, TrtmcError

PLUGIN_NAME = "TvmFfiKernel"
PLUGIN_VERSION = "1"

_PACKAGES = {"trt": "tensorrt", "trt_rtx": "tensorrt_rtx"}
_EXTRAS = {"trt": "tensorrt", "trt_rtx": "rtx"}
_LEAN = "tensorrt_lean"  # it runs engines, and has no builder
_lock = threading.RLock()


def _make_logger(trt: Any) -> Any:
    class Logger(trt.ILogger):
        """Keeps errors for the exception that follows, and logs warnings."""

        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.verbose, self.warns = False, True
            self.errors: collections.deque[str] = collections.deque(maxlen=16)

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                self.errors.append(message.strip())
            if self.verbose or (self.warns and severity == trt.ILogger.WARNING):
                relay_tensorrt(message.strip(), int(severity) <= int(trt.ILogger.WARNING))

    return Logger()


class TensorRT:
    """One imported TensorRT."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.version: str = module.__version__
        self._rtx = "rtx" in module.__name__
        self.backend = "trt_rtx" if self._rtx else "trt"
        self._release = tuple(int(part) for part in self.version.split(".")[:2])
        self._old = not self._rtx and self._release < (10, 0)
        self._registered = False
        self._why_no_stock_plugins = ""
        if not (self._release >= (1, 7) if self._rtx else not self._old or self._release == (8, 6)):
            raise TrtmcError(
                f"{self} is not supported; install TensorRT 8.6, 10 or 11, or TensorRT-RTX 1.7+"
            )

    def __str__(self) -> str:
        return describe(self.backend, self.version)

    @property
    def builds_without_gpu(self) -> bool:
        """Whether it needs no GPU to build, and finishes an engine for the GPU that loads it."""
        return self._rtx

    @property
    def has_aliasing(self) -> bool:
        return self._rtx or self._release >= (10, 3)

    @property
    def has_size_tensors(self) -> bool:
        """Whether a plugin's output can give the size of another."""
        return not self._old

    @property
    def widens_fused_regions(self) -> bool:
        """Whether one layer that is held to fp32 turns its whole fused region to fp32."""
        return self._old

    @property
    def sums_plain_matrices_in_fp16(self) -> bool:
        """Whether an fp16 matmul of rank 2 is more often summed in fp16 than one of rank 3."""
        return self._old

    @property
    def fuses_casts_into_gemms(self) -> bool:
        """Whether an fp32 matmul of values that were fp16 is one GEMM that reads them as fp16."""
        return not self._old

    @property
    def has_bf16(self) -> bool:
        return not self._old

    @property
    def has_old_onnx_parser(self) -> bool:
        return self._old

    @property
    def misbuilds_batched_attention(self) -> bool:
        """Whether a decode attention with an added mask is wrong after a batch's first sequence."""
        return self._old

    def why_not_on(self, gpu: device.Gpu) -> str | None:
        """Tells why engines cannot run on a GPU, as far as is known."""
        capability = float(gpu.capability)
        if self._rtx and (capability == 9.0 or capability < 7.5):
            return f"{self} does not support {gpu}; install TensorRT instead"
        if self._old and capability > 9.0:
            return f"{self} is older than {gpu}; install TensorRT 10 or 11"
        return None

    def require_gpu(self) -> None:
        device.activate()
        if cause := self.why_not_on(device.describe_gpu()):
            raise TrtmcError(cause)

    @functools.cached_property
    def logger(self) -> Any:
        return _make_logger(self.module)

    @contextlib.contextmanager
    def hiding_warnings(self) -> Iterator[None]:
        self.logger.warns = False
        try:
            yield
        finally:
            self.logger.warns = True

    def clear_errors(self) -> None:
        self.logger.errors.clear()
        load_plugin().take_error()

    def raise_kernel_error(self) -> None:
        if message := load_plugin().take_error():
            raise KernelError(message)

    def infer_shapes(self, context: Any) -> bool:
        """Whether the shapes that a context was given fit together."""
        try:
            context.infer_shapes()
        except (RuntimeError, ValueError):
            return False
        return True

    def failure(self, what: str) -> TrtmcError:
        """Returns the error for a call that failed: the plugin's own words, or else TensorRT's."""
        if message := load_plugin().take_error():
            return KernelError(message)
        causes = "; ".join(dict.fromkeys(self.logger.errors.copy()))
        cause = self.with_plugin_hint(causes) or "its log has the cause"
        return TrtmcError(f"{self} {what}: {cause}")

    def with_plugin_hint(self, cause: str) -> str:
        """Adds to an error about a plugin why NVIDIA's own are missing, if they are."""
        if self._why_no_stock_plugins and "plugin" in cause.lower():
            return f"{cause}; NVIDIA's stock plugins are not loaded: {self._why_no_stock_plugins}"
        return cause

    @functools.cache  # noqa: B019 (an adapter lasts as long as the process)
    def _register_stock_plugins(self) -> None:
        """Registers NVIDIA's plugins. If they cannot be loaded, only a model that has one fails."""
        self.logger.errors.clear()
        try:
            if not self.module.init_libnvinfer_plugins(self.logger, ""):
                self._why_no_stock_plugins = "; ".join(self.logger.errors) or "their library failed"
        except (AttributeError, OSError, RuntimeError) as error:
            self._why_no_stock_plugins = str(error)
        self.logger.errors.clear()

    def dtype(self, dtype: DType) -> Any | None:
        """Returns TensorRT's own member for a type, if this one has it."""
        return getattr(self.module.DataType, dtype.tensorrt or "", None)

    def plugin_takes(self, tensor: TensorType, network: Any) -> bool:
        """Whether a plugin's input or output can be such a tensor."""
        dtype = tensor.dtype
        if self.dtype(dtype) is None or dtype in (dtypes.BOOL, dtypes.UINT8):
            return False
        if dtype.bits == 4 and not (tensor.shape and tensor.shape[-1] % 2 == 0):
            return False
        # In a weakly typed network, a narrow type asks for calibration.
        return dtype.bits > 8 or self.is_strongly_typed(network)

    def weights(self, raw: np.ndarray, dtype: DType, count: int) -> Any:
        if self._old or count == 0:
            return self.module.Weights(raw.view(dtype.numpy) if count else self.dtype(dtype))
        return self.module.Weights(self.dtype(dtype), raw.ctypes.data, count)

    def onnx_dtype(self, dtype: DType) -> DType:
        """Returns the type that the ONNX parser gives a tensor."""
        return dtypes.INT32 if self._old and dtype == dtypes.INT64 else dtype

    def aliased_input(self, engine: Any, output: str) -> str | None:
        """Returns the input whose address an output must share."""
        find = getattr(engine, "get_aliased_input_tensor", None)
        return (find(output) or None) if find else None

    def set_output_type(self, network: Any, tensor: Any, dtype: DType) -> None:
        """Sets the type of a weakly typed network's output, which would otherwise be fp32."""
        if not self.is_strongly_typed(network):
            tensor.dtype = self.dtype(dtype)

    def hold_to_type(self, network: Any, layer: Any, dtype: DType) -> None:
        """Makes a layer of a weakly typed network compute in a type."""
        if not self.is_strongly_typed(network):
            layer.precision = self.dtype(dtype)
            layer.set_output_type(0, self.dtype(dtype))

    @property
    def max_dimension(self) -> int:
        return 2**31 - 1 if self._old else 2**63 - 1

    @property
    def max_plugin_rank(self) -> int:
        return 7 if self._old else 8

    def _creator(self) -> Any:
        registry = self.module.get_plugin_registry()
        find = registry.get_plugin_creator if self._old else registry.get_creator
        return find(PLUGIN_NAME, PLUGIN_VERSION, "")

    def register(self, plugin: Plugin) -> None:
        with _lock:
            if self._registered:
                return
            registry = self.module.get_plugin_registry()
            # Asking the registry for a creator that it lacks would log an error.
            known = registry.plugin_creator_list if self._old else registry.all_creators
            if not any(creator.name == PLUGIN_NAME for creator in known or ()):
                if not registry.load_library(str(plugin.path)):
                    raise self.failure(f"could not load {plugin.path}")
            self._registered = True

    def create_plugin(self, name: str, fields: dict[str, str]) -> Any:
        trt = self.module
        buffers = {
            key: np.frombuffer(text.encode() + b"\0", np.int8) for key, text in fields.items()
        }
        collection = trt.PluginFieldCollection(
            [trt.PluginField(key, data, trt.PluginFieldType.CHAR) for key, data in buffers.items()]
        )
        phase = () if self._old else (trt.TensorRTPhase.BUILD,)
        return self._creator().create_plugin(name, collection, *phase)

    def add_plugins(
        self, network: Any, notes: NetworkNotes, wanted: Sequence[PluginLayer]
    ) -> list[int]:
        """Adds TvmFfiKernel layers, and returns their indices."""
        if self._rtx:
            with self.onnx_parser(network) as parser:
                return graft_plugins(network, parser, PLUGIN_NAME, wanted)
        first = network.num_layers
        for each in wanted:
            plugin = self.create_plugin(each.fields["kernel_name"], each.fields)
            notes.keep_alive(plugin)
            tensors = [tensor for tensor, _ in each.inputs]
            if self._old:
                layer = network.add_plugin_v2(tensors, plugin)
            else:
                layer = network.add_plugin_v3(tensors, [], plugin)
            if layer is None:
                raise self.failure("refused the plugin's layer")
        return list(range(first, network.num_layers))

    @contextlib.contextmanager
    def onnx_parser(self, network: Any) -> Iterator[Any]:
        """Yields a parser, which the network then keeps alive, and with it the weights."""
        if self._rtx:
            _load_rtx_alias()
        # A parser that finds an error recorder on the network, such as another parser's, hands it
        # back when it is destroyed. That is after the network is gone, and crashes.
        recorder = network.error_recorder
        users_own = type(recorder) not in (type(None), self.module.IErrorRecorder)
        network.error_recorder = None
        try:
            yield self.module.OnnxParser(network, self.logger)
        finally:
            network.error_recorder = recorder if users_own else None

    @functools.cached_property
    def builder(self) -> Any:
        """The process's one builder. TensorRT 8.6 takes seconds and gigabytes to make each."""
        if not self.builds_without_gpu:
            self.require_gpu()
        self._register_stock_plugins()
        return self.module.Builder(self.logger)

    @functools.cached_property
    def runtime(self) -> Any:
        self.require_gpu()
        self._register_stock_plugins()
        return self.module.Runtime(self.logger)

    def create_network(self) -> Any:
        """Returns a new network, which is strongly typed wherever TensorRT has those."""
        flags = self.module.NetworkDefinitionCreationFlag
        flag = flags.EXPLICIT_BATCH if self._old else flags.STRONGLY_TYPED
        return self.builder.create_network(1 << int(flag))

    def is_strongly_typed(self, network: Any) -> bool:
        if self._old or self._rtx or self._release >= (11, 0):
            return not self._old
        return bool(network.get_flag(self.module.NetworkDefinitionCreationFlag.STRONGLY_TYPED))

    def create_config(self) -> Any:
        config = self.builder.create_builder_config()
        config.clear_flag(self.module.BuilderFlag.TF32)  # fp32 means fp32
        self.prepare_config(config)
        self.spare_libraries(config)
        return config

    def build_plan(self, network: Any, config: Any, verbose: bool = False) -> memoryview:
        self.clear_errors()
        self.logger.verbose = verbose
        try:
            plan = self.builder.build_serialized_network(network, config)
        finally:
            self.logger.verbose = False
        if plan is None:
            raise self.failure("could not build the engine")
        return memoryview(plan).cast("B")

    def prepare_config(self, config: Any) -> None:
        """Sets the flags that a network with kernels needs."""
        trt = self.module
        if self._old:
            # Otherwise two contexts cannot use one profile, as they can from TensorRT 10 on.
            config.set_preview_feature(trt.PreviewFeature.PROFILE_SHARING_0806, True)
        elif aliasing := getattr(
            getattr(trt, "PreviewFeature", 0), "ALIASED_PLUGIN_IO_10_03", None
        ):
            config.set_preview_feature(aliasing, True)

    def chooses_fp16(self, config: Any) -> bool:
        """Whether a weakly typed builder has been told to use fp16 where it likes."""
        flag = getattr(self.module.BuilderFlag, "FP16", None)
        return flag is not None and bool(config.get_flag(flag))

    def _library_sources(self) -> int:
        source = self.module.TacticSource
        return sum(1 << int(each) for each in (source.CUBLAS, source.CUBLAS_LT, source.CUDNN))

    def spare_libraries(self, config: Any) -> None:
        """Keeps 8.6 from loading cuBLAS and cuDNN for nothing, as it would for any plugin."""
        if self._old:
            config.set_tactic_sources(config.get_tactic_sources() & ~self._library_sources())

    def serve_other_plugins(self, config: Any, plugin_layers: Sequence[Any]) -> None:
        """Turns on the tactic sources without which, on 8.6, a plugin gets no cuBLAS or cuDNN."""
        if self._old and any(each.plugin.plugin_type != PLUGIN_NAME for each in plugin_layers):
            default = self.builder.create_builder_config().get_tactic_sources()
            config.set_tactic_sources(
                config.get_tactic_sources() | default & self._library_sources()
            )

    def attach_timing_cache(self, config: Any, stored: bytes) -> Any | None:
        """Returns the cache, which the caller must keep, or None if TensorRT cannot use it."""
        self.clear_errors()
        cache = config.create_timing_cache(stored)
        is_usable = cache is not None  # 8.6 logs an error for each of its own, and still uses them
        if stored and is_usable:  # from bytes that it cannot read, TensorRT makes an empty cache
            empty = config.create_timing_cache(b"").serialize()
            is_usable = len(stored) == empty.nbytes or cache.serialize().nbytes > empty.nbytes
        return cache if is_usable and config.set_timing_cache(cache, False) else None

    def allow_fp16(self, config: Any, fp32_layers: Sequence[Any]) -> None:
        """Lets a weakly typed builder use fp16 for every layer but these."""
        trt = self.module
        config.set_flag(trt.BuilderFlag.FP16)
        if fp32_layers:
            # Constraints that are only preferred get dropped, as from a cast or a concatenation.
            config.clear_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
            config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        else:
            config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        for layer in fp32_layers:
            if not layer.precision_is_set:
                layer.precision = trt.float32
                layer.set_output_type(0, trt.float32)

    def read_weights(self, weights: Any) -> Any:
        """Converts what a layer gives as its weights to a form that another layer takes."""
        if weights.size == 0:  # TensorRT refuses empty weights that have an address
            return self.module.Weights()
        if isinstance(weights, np.ndarray):  # under NumPy 2, TensorRT 8.6 gives it a stride of 0
            return np.lib.stride_tricks.as_strided(weights, strides=[weights.itemsize])
        return weights

    def cast(self, network: Any, tensor: Any, dtype: DType) -> Any:
        """Returns the last layer."""
        if self._old and dtype == dtypes.BOOL and tensor.dtype == self.module.int32:
            # With dynamic shapes, the builder fails on a direct cast from a plugin to an output.
            tensor = network.add_cast(tensor, self.module.float32).get_output(0)
        return network.add_cast(tensor, self.dtype(dtype))

    def fill(self, network: Any, operation: Any) -> Any:
        """Returns a layer that gives int32, once its start and its steps are such tensors."""
        return network.add_fill((1,), operation, *([] if self._old else [self.module.int32]))

    def layer_norm(self, network: Any, x: Any, scale: Any, bias: Any, epsilon: float) -> Any:
        """Normalizes the last axis, in fp32. Returns the layer."""
        add = getattr(network, "add_normalization_v2", None) or network.add_normalization
        layer = add(x, scale, bias, 1 << (len(x.shape) - 1))
        layer.epsilon = epsilon
        return layer


@functools.cache
def _load_rtx_alias() -> None:
    """Loads the library of plugin/tensorrt/rtx_alias.cc, which says why."""
    ctypes.CDLL(str(packaged("lib/libtrtmc_rtx_alias.so")))


def describe(backend: str, version: str) -> str:
    return f"{'TensorRT-RTX' if backend == 'trt_rtx' else 'TensorRT'} {version}".strip()


@functools.cache
def _adapter(package: str) -> TensorRT:
    return TensorRT(require(package, extra="rtx" if "rtx" in package else "tensorrt"))


def installed_backends() -> list[str]:
    """Lists the installed backends, with those that are imported already first."""
    found = [name for name, package in _PACKAGES.items() if importlib.util.find_spec(package)]
    return sorted(found, key=lambda name: _PACKAGES[name] not in sys.modules)


def load_tensorrt(backend: str | None = None) -> TensorRT:
    """Imports a TensorRT, by default the installed one, and registers the plugin with it."""
    if backend is not None and backend not in _PACKAGES:
        raise ValueError(f"backend is {backend!r}; use {' or '.join(_PACKAGES)}")
    installed = installed_backends()
    backend = backend or next(iter(installed), "trt")
    if backend not in installed:
        raise missing(_PACKAGES[backend], _EXTRAS[backend])
    adapter = _adapter(_PACKAGES[backend])
    adapter.register(load_plugin())
    return adapter


def tensorrt_of(network: Any) -> TensorRT:
    """Returns the TensorRT that made a network."""
    package = type(network).__module__.split(".")[0].removesuffix("_bindings")
    if package not in _PACKAGES.values() or not hasattr(network, "add_input"):
        raise TypeError(f"network must be a TensorRT INetworkDefinition, not {type(network)}")
    return _adapter(package)


def register_everywhere(plugin: Plugin) -> None:
    """Registers the plugin with each imported TensorRT, or else with the likeliest one."""
    packages = (*_PACKAGES.values(), _LEAN)
    imported = [package for package in packages if package in sys.modules]
    for package in imported or [each for each in packages if importlib.util.find_spec(each)][:1]:
        _adapter(package).register(plugin)
