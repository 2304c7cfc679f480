"""Answers a script that asks about the GPU as it is imported. It runs in the Triton worker.

The answers are for the architecture that is being compiled for, whatever this machine has.
"""

import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

from trtmc._signature.limits import shared_memory_of

# A common GPU of each architecture, with its multiprocessors and its memory in GiB.
_GPUS = {
    80: ("A100", 108, 80),
    86: ("A10", 72, 24),
    89: ("L40S", 142, 48),
    90: ("H100", 132, 80),
    100: ("B200", 148, 180),
    120: ("GeForce RTX 5090", 170, 32),
}


class AssumedGpu(importlib.abc.MetaPathFinder):
    """Stands in for Triton's driver, and for the queries of `torch.cuda` once that is imported."""

    def __init__(self, capability: int) -> None:
        self.capability, self.was_asked = capability, False
        self.utils = SimpleNamespace(get_device_properties=lambda *_: vars(self._properties()))
        triton.runtime.driver.set_active(self)
        sys.meta_path.insert(0, self)

    def _properties(self) -> SimpleNamespace:
        self.was_asked = True
        nearest = max(each for each in _GPUS if each <= self.capability)
        name, multiprocessors, memory = _GPUS[nearest]
        shared = shared_memory_of(self.capability)
        in_triton = {"max_shared_mem": shared, "multiprocessor_count": multiprocessors}
        in_triton |= {"max_num_regs": 65536, "warpSize": 32}
        in_torch = {"multi_processor_count": multiprocessors, "total_memory": memory << 30}
        in_torch |= {"major": self.capability // 10, "minor": self.capability % 10}
        in_torch |= {"shared_memory_per_block_optin": shared, "warp_size": 32}
        return SimpleNamespace(name=f"NVIDIA {name}", **in_triton, **in_torch)

    def get_current_target(self) -> Any:
        self.was_asked = True
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", 0)

    def get_benchmarker(self) -> None:
        return None

    def get_device_capability(self, *_: Any, **__: Any) -> tuple[int, int]:
        own = self._properties()
        return own.major, own.minor

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_answer(torch: ModuleType) -> None:
                load(torch)
                self._answer_for(torch.cuda)

            spec.loader.exec_module = load_and_answer
        return spec

    def _answer_for(self, cuda: ModuleType) -> None:
        answers: dict[str, Callable[..., Any]] = {
            "is_available": lambda: True,
            "is_bf16_supported": lambda *_, **__: True,
            "device_count": lambda: 1,
            "current_device": self.get_current_device,
            "get_device_capability": self.get_device_capability,
            "get_device_name": lambda *_, **__: self._properties().name,
            "get_device_properties": lambda *_, **__: self._properties(),
        }
        for name, answer in answers.items():
            setattr(cuda, name, _outside_torch(answer, getattr(cuda, name)))


def _outside_torch(answer: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
    """torch itself still gets the truth, as it would go on to start CUDA."""

    def query(*arguments: Any, **keywords: Any) -> Any:
        caller = str(sys._getframe(1).f_globals.get("__name__")).partition(".")[0]
        return (real if caller == "torch" else answer)(*arguments, **keywords)

    return query
