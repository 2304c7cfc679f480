"""Turns each call of a bound operator into an ONNX node that is named after its kernel."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from trtmc._base.dtypes import parse_dtype
from trtmc._signature.dispatch_table import UNSET
from trtmc._signature.model import REQUIRED
from trtmc.byok.kernel import Kernel, signature_of
from trtmc.errors import SignatureError
from trtmc.torch.operators import as_returned, binding_of
from trtmc.torch.shapes import Result, results_of

DOMAIN = "ai.trtmc"
# As text, a float keeps all its 64 bits.
_ATTRIBUTES: dict[str, Any] = {"int": int, "float": repr, "bool": int, "str": str, "ints": list}
_ATTRIBUTES["floats"] = lambda values: list(map(repr, values))


def _attributes(kernel: Kernel, named: Mapping[str, Any]) -> dict[str, Any]:
    signature, found = signature_of(kernel), {}
    for spec in signature.scalars:
        value = named[spec.name]
        if value is UNSET or value == (None if spec.default is REQUIRED else spec.default):
            continue
        if value is None or value == ():
            raise SignatureError(
                f"{kernel.name}: ONNX cannot hold {spec.name}={value}; make that its default"
            )
        found[spec.name] = _ATTRIBUTES[spec.kind](value)
    types = (name for name, _ in signature.type_choices if named.get(name) is not None)
    return found | {name: parse_dtype(named[name]).name for name in types}


def _with_true_sizes(results: Sequence[Result], outputs: Sequence[Any]) -> Iterator[Any]:
    """Gives counted outputs a size that is read from them.

    Their node was given a placeholder, which a later use of the size would otherwise read.
    """
    sizes: dict[int, Any] = {}
    for result, output in zip(results, outputs, strict=True):
        if result.count is None:
            yield output
            continue
        if result.count not in sizes:
            shape = torch.onnx.ops.symbolic(
                "Shape", [output], dtype=torch.int64, shape=[output.ndim]
            )
            sizes[result.count] = shape[0].item()
            torch._check(sizes[result.count] >= 0)
        own = [sizes[result.count], *result.shape[1:]]
        yield torch.onnx.ops.symbolic("Identity", [output], dtype=result.dtype, shape=own)


def _translated(kernel: Kernel, named: Mapping[str, Any]) -> Any:
    inputs = [named[each.name] for each in signature_of(kernel).inputs]
    first = next(each for each in inputs if each is not None)
    results = results_of(kernel, named, lambda: first.new_empty((), dtype=torch.int64).item())
    outputs = torch.onnx.ops.symbolic_multi_out(
        f"{DOMAIN}::{kernel.name}",
        inputs,
        _attributes(kernel, named),
        dtypes=[each.dtype for each in results],
        shapes=[each.shape for each in results],
        version=1,
    )
    new = []
    for result, output in zip(results, _with_true_sizes(results, outputs), strict=True):
        if result.updates is None:
            new.append(output)
        else:
            result.updates.copy_(output)
    return as_returned(new)


class Translation(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.kernels: dict[str, Kernel] = {}  # those that were called

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        binding = binding_of(func)
        if binding is None or not torch.compiler.is_exporting():
            return func(*args, **(kwargs or {}))
        kernel = binding.kernel
        if self.kernels.setdefault(kernel.name, kernel).signature != kernel.signature:
            raise SignatureError(f"{kernel.name} has two signatures; give each a name of its own")
        return _translated(kernel, binding.named(args, kwargs or {}))


def onnx_translation() -> Translation:
    """Lets your own call of `torch.onnx.export` write a node for each call of a kernel.

    Returns:
        A context manager, to put around that call.
    """
    return Translation()
