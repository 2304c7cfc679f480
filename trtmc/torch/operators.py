"""torch.library operators that call a kernel."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from trtmc.byok.kernel import Kernel, input_names, named_arguments, signature_of
from trtmc.errors import SignatureError
from trtmc.torch.schemas import match_schema, schema_of, updated_inputs
from trtmc.torch.shapes import results_of

_ALIGNMENT = 16  # an engine's tensors have at least this, and kernels count on it


def as_returned(tensors: Sequence[Any]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors) or None


def _dense(tensor: Any) -> Any:
    if tensor.is_contiguous() and tensor.data_ptr() % _ALIGNMENT == 0:
        return tensor.detach()
    return tensor.detach().clone(memory_format=torch.contiguous_format)


@dataclass(frozen=True)
class Binding:
    kernel: Kernel
    schema: Any
    names: Mapping[str, str]  # the kernel's, by the operator's
    is_own: bool  # whether `operator` defined it

    def named(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Returns a call's arguments by the kernel's names, with the operator's defaults."""
        given = {a.name: a.default_value for a in self.schema.arguments if a.has_default_value()}
        given |= dict(zip(self.names, arguments, strict=False), **keywords)
        return named_arguments(self.kernel, (), {self.names.get(n, n): v for n, v in given.items()})

    def run(self, /, *arguments: Any, **keywords: Any) -> Any:
        kernel, named = self.kernel, self.named(arguments, keywords)
        dense = {name: _dense(named[name]) for name in input_names(kernel, named)}
        if on_host := [name for name, each in dense.items() if not each.is_cuda]:
            raise SignatureError(f"{kernel.name}: {on_host[0]!r} is not on the GPU; move it there")
        results = kernel(**named | dense)
        outputs, new = signature_of(kernel).outputs, []
        for spec, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            if spec.name not in dense:
                new.append(result)
            elif result.data_ptr() != named[spec.name].data_ptr():
                named[spec.name].copy_(result)
        return as_returned(new)

    def fake(self, /, *arguments: Any, **keywords: Any) -> Any:
        named = self.named(arguments, keywords)
        results = results_of(self.kernel, named, lambda: torch.library.get_ctx().new_dynamic_size())
        first = named[input_names(self.kernel, named)[0]]
        new = [first.new_empty(r.shape, dtype=r.dtype) for r in results if r.updates is None]
        return as_returned(new)


_bindings: dict[str, Binding] = {}  # by the operator's qualified name
_libraries: list[Any] = []  # a registration ends with its library


def binding_of(function: Any) -> Binding | None:
    if isinstance(function, torch._ops.OpOverloadPacket) and len(function.overloads()) == 1:
        function = getattr(function, function.overloads()[0])
    return _bindings.get(function.name()) if isinstance(function, torch._ops.OpOverload) else None


def _check_kernel(kernel: object) -> None:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"the kernel must come from trtmc.load_kernel, and cannot be {kernel!r}")


def _find(name: str) -> Any | None:
    namespace, _, rest = name.partition("::")
    own, _, overload = rest.partition(".")
    packet = getattr(getattr(torch.ops, namespace), own, None)
    return getattr(packet, overload, None) if overload else packet


def _overload(given: Any) -> Any:
    found = _find(given) if isinstance(given, str) else getattr(given, "_opoverload", given)
    if isinstance(found, torch._ops.OpOverloadPacket):
        if len(found.overloads()) > 1:
            raise ValueError(f"{found} has the overloads {', '.join(found.overloads())}; name one")
        found = getattr(found, found.overloads()[0])
    if not isinstance(found, torch._ops.OpOverload):
        raise ValueError(f"{given!r} is no operator; give one like torch.ops.mine.scale")
    if found.namespace in ("aten", "prim", "prims"):
        raise ValueError(f"{found} is torch's own; replace its layers with trtmc.graph instead")
    return found


def operator(kernel: Kernel, name: str | None = None) -> Any:
    """Defines a PyTorch operator that calls a kernel, in eager mode and in an engine.

    Args:
        kernel: From `trtmc.load_kernel`.
        name: As `NAMESPACE::NAME`. By default, `trtmc::` and the kernel's name.

    Returns:
        What `torch.library.custom_op` returns. It takes the kernel's parameters, and returns the
            outputs that update no input.

    Raises:
        ValueError: If the name is malformed, or is another operator's.
        SignatureError: If torch takes no schema with the kernel's parameters.
    """
    _check_kernel(kernel)
    if name is None:
        name = "trtmc::" + re.sub(r"\W|^(?=\d)", "_", kernel.name)
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.A):
        raise ValueError(f"the operator's name is {name!r}; write it as NAMESPACE::NAME")
    old = _bindings.get(name)
    if _find(name) is not None and not (old and old.is_own and old.kernel.name == kernel.name):
        raise ValueError(f"the operator {name} exists; give another name, or use trtmc.torch.bind")
    text = schema_of(kernel)
    try:
        schema = torch._C.parse_schema(name + text)
    except RuntimeError:
        raise SignatureError(f"torch takes no schema {text}; rename its parameters") from None
    binding = Binding(kernel, schema, match_schema(schema, kernel), is_own=True)
    defined = torch.library.custom_op(
        name, binding.run, mutates_args=updated_inputs(kernel), schema=text
    )
    defined.register_fake(binding.fake)
    _bindings[name] = binding
    return defined


def bind(op: Any, kernel: Kernel, *, eager: bool = True) -> None:
    """Makes an operator that exists call a kernel.

    The operator gets the kernel's fake function, and keeps its own code for other devices.

    Args:
        op: A custom operator, or its name.
        kernel: From `trtmc.load_kernel`.
        eager: Whether it calls the kernel in eager mode on the GPU too, and not only in an engine.

    Raises:
        ValueError: If `op` is no operator, or is one of torch's own.
        SignatureError: If its schema does not fit the kernel.
    """
    _check_kernel(kernel)
    found = _overload(op)
    binding = Binding(kernel, found._schema, match_schema(found._schema, kernel), is_own=False)
    library = torch.library.Library(found.namespace, "FRAGMENT")
    _libraries.append(library)
    # torch refuses a fake function for an operator that finds its shapes in another way.
    with contextlib.suppress(RuntimeError):
        torch.library.register_fake(found, binding.fake, lib=library, allow_override=True)
    if eager:
        library.impl(found, binding.run, "CUDA", allow_override=True)
    _bindings[found.name()] = binding
