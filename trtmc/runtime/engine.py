"""A loaded engine, run on NumPy arrays or on DLPack tensors."""

import threading
from collections.abc import Mapping
from typing import Any

from trtmc._base.files import PathLike
from trtmc._base.samples import converted_input
from trtmc._bundle.bundle import Bundle
from trtmc._bundle.kernel_files import checked_trust, scope_for
from trtmc._cuda import device
from trtmc._cuda.frameworks import Framework
from trtmc._plugin.library import load_plugin
from trtmc._signature.call import TensorType
from trtmc._tensorrt.adapter import load_tensorrt
from trtmc._tensorrt.execution import Context, LoadedEngine
from trtmc._tensorrt.kernel_scopes import kernel_scope
from trtmc.runtime.requirements import check_bundle


class Engine:
    """A TensorRT engine, loaded on the current GPU. Several threads can run it at once.

    Load the kernels that it calls first.

    Args:
        plan: The serialized engine, as any buffer.
        backend: `"trt"` or `"trt_rtx"`. By default, the one that is installed.
        trust_kernels: Whether to run the native code that the plan may carry.

    Attributes:
        inputs: Each input's `dtype` and `shape`, by its name, with -1 where a size varies.
        outputs: The same for the outputs.

    Raises:
        TrtmcError: If there is no GPU, or TensorRT cannot load the plan.
    """

    def __init__(
        self, plan: Any, *, backend: str | None = None, trust_kernels: bool = False
    ) -> None:
        self._loaded = LoadedEngine(load_tensorrt(backend), plan, checked_trust(trust_kernels))
        self.inputs: dict[str, TensorType] = self._loaded.inputs
        self.outputs: dict[str, TensorType] = self._loaded.outputs
        self._local = threading.local()

    @classmethod
    def load(cls, bundle: PathLike, index: int = 0, *, trust_kernels: bool = False) -> "Engine":
        """Loads an engine of a bundle or of an exported folder, or a bare plan.

        Args:
            bundle: Its path.
            index: Which of its engines.
            trust_kernels: Whether to load the native code that it holds.

        Returns:
            The engine.

        Raises:
            BundleError: If the bundle is damaged, or was built for another TensorRT or GPU.
            KernelError: If it calls a kernel that is not loaded.
        """
        opened = Bundle(bundle)
        with kernel_scope(scope_for(opened, trust_kernels)):
            check_bundle(opened, trust_kernels)
            plan, backend = opened.engine(index), opened.manifest.backend
            return cls(plan, backend=backend, trust_kernels=trust_kernels)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        outputs: Mapping[str, Any] | None = None,
        stream: Any = None,
    ) -> dict[str, Any]:
        """Runs the engine once. With tensors on the GPU, it does not wait for the result.

        Args:
            inputs: Every input, by its name: NumPy arrays, or DLPack tensors on the GPU, which are
                used in place.
            outputs: Tensors on the GPU to write some of the outputs to.
            stream: By default, the current one of torch or CuPy, if the tensors are theirs.

        Returns:
            Every output by its name: as a NumPy array if all inputs are on the host, and otherwise
                on the GPU.

        Raises:
            ValueError: If an input is missing, or has a type or a shape that the engine does not
                take.
            KernelError: If a kernel is not loaded, raises, fails to launch, or has counted beyond
                its bound.
        """
        outputs = outputs or {}
        if set(inputs) != set(self.inputs):
            given = ", ".join(inputs) or "nothing"
            raise ValueError(f"the engine takes {', '.join(self.inputs)}, but got {given}")
        if unknown := set(outputs) - set(self.outputs):
            raise ValueError(f"there is no output {min(unknown)!r}, only {', '.join(self.outputs)}")
        with device.using_device(self._loaded.gpu):
            framework = Framework([*inputs.values(), *outputs.values()])
            wanted = framework.stream(stream)
            is_captured = bool(wanted and int(device.call("cuStreamIsCapturing", wanted)))
            handle = self._stream(wanted, is_captured)
            arrays = {name: self._input(name, inputs[name], handle) for name in self.inputs}
            context = self._context(self._loaded.profile_for(arrays))
            context.is_captured = is_captured
            for name, array in arrays.items():
                context.bind(name, array)
            results: dict[str, Any] = {}
            for name in self.outputs:
                source = self._loaded.updates.get(name)
                if name in outputs:
                    results[name] = outputs[name]
                elif source is not None:
                    on_gpu = device.is_on_gpu(inputs[source])
                    results[name] = inputs[source] if on_gpu else arrays[source]
                elif -1 not in (known := context.output_type(name)).shape:
                    results[name] = framework.empty(known, self._loaded.gpu)
                else:
                    continue  # its size depends on the data
                context.bind(name, device.view_of(results[name], f"the output {name!r}", handle))
            results |= context.execute(handle)
            results = {name: framework.result(results[name], handle) for name in self.outputs}
            load_plugin().check_counts()
            return results

    def _input(self, name: str, tensor: Any, stream: int) -> Any:
        what = f"the input {name!r}"
        if not device.is_on_gpu(tensor):
            tensor = converted_input(device.to_host(tensor, what), self.inputs[name].dtype, name)
        return device.to_gpu(tensor, what, stream)

    def _stream(self, wanted: int, is_captured: bool) -> int:
        local = self._local
        if not hasattr(local, "own"):
            # TensorRT synchronizes when it is given the default stream.
            local.own, local.contexts, local.last = device.Stream(), {}, wanted
        if is_captured:
            return wanted  # nothing runs now
        if local.last != wanted:
            device.call("cuCtxSynchronize")  # a context's memory serves one run at a time
        local.last = wanted
        return wanted or local.own.handle

    def _context(self, profile: int) -> Context:
        if profile not in self._local.contexts:
            self._local.contexts[profile] = Context(self._loaded, profile)
        return self._local.contexts[profile]
