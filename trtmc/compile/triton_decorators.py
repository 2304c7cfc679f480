"""What `@triton.autotune` and `@triton.heuristics` say about a kernel. It runs in the worker."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner, Heuristics

from trtmc._signature.search import MARK, Config, Search
from trtmc.compile.triton import portable_constant
from trtmc.errors import CompileError

# The parts of a config that are options of the compiler. A maxnreg of 0 stands for none.
OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")


@dataclass
class Decorated:
    """A `triton.jit` function, and what is around it."""

    function: Any
    autotuner: Any = None
    heuristics: dict[str, Callable[..., Any]] = field(default_factory=dict)  # the outermost first
    search: Search | None = None  # that of trtmc's own decorator

    @classmethod
    def of(cls, value: Any) -> "Decorated | None":
        found = cls(None)
        while isinstance(value, triton.KernelInterface):
            found.search = found.search or getattr(value, MARK, None)
            if isinstance(value, triton.JITFunction):
                found.function = value
                found.search = found.search or getattr(value.fn, MARK, None)
                return found
            if isinstance(value, Heuristics):
                found.heuristics |= value.values
            elif isinstance(value, Autotuner):
                found.autotuner = value
            value = value.fn
        return None

    def hooks(self) -> list[str]:
        """Names the autotuner's Python functions, which would have to run with each launch."""
        tuner = self.autotuner
        found = {
            "pre_hook": tuner.user_defined_pre_hook or any(c.pre_hook for c in tuner.configs),
            "post_hook": tuner.user_defined_post_hook,
            "early_config_prune": tuner.early_config_prune,
            "ir_override": any(getattr(each, "ir_override", None) for each in tuner.configs),
        }
        return [name for name, is_set in found.items() if is_set]

    def configs(self) -> list[Config]:
        """Returns the autotuner's, with each option that one of them sets."""
        listed = self.autotuner.configs
        defaults = {each.name: each.default for each in self.function.params if each.has_default}
        names = dict.fromkeys(name for each in listed for name in each.kwargs)
        plain = {"num_ctas": 1, "maxnreg": None}
        options = [n for n in OPTIONS if any(getattr(c, n) != plain.get(n, ...) for c in listed)]
        configs = []
        for each in listed:
            values = defaults | each.kwargs
            if lacking := [name for name in names if values.get(name) is None]:
                raise CompileError(f"a config of @triton.autotune has no value for {lacking[0]}")
            own = {name: portable_constant(name, values[name]) for name in names}
            configs.append(own | {name: getattr(each, name) or 0 for name in options})
        return configs


def kernels_in(script: ModuleType) -> dict[str, Decorated]:
    found = {name: Decorated.of(value) for name, value in vars(script).items()}
    return {name: each for name, each in found.items() if each}


def choose_kernel(kernels: Mapping[str, Decorated], name: str | None) -> Decorated:
    """Returns the named kernel, or by default the only one that no other calls."""

    def is_called(own: str) -> bool:
        sources = (each.function.src for other, each in kernels.items() if other != own)
        return any(re.search(rf"\b{own}\(", each) for each in sources)

    fitting = [each for each in kernels if each == name or (name is None and not is_called(each))]
    if len(fitting) != 1:
        raise CompileError(
            f"--kernel must name a triton.jit function: {', '.join(kernels) or 'it has none'}"
        )
    return kernels[fitting[0]]
