"""Between a kernel's signature and a torch operator's schema."""

import json
import math
from typing import Any

from trtmc._signature.model import REQUIRED, ScalarSpec, TensorSpec
from trtmc.byok.kernel import Kernel, signature_of
from trtmc.errors import SignatureError

_TYPES = {
    "int": "int",
    "float": "float",
    "bool": "bool",
    "str": "str",
    "ints": "int[]",
    "floats": "float[]",
}


def updated_inputs(kernel: Kernel) -> list[str]:
    signature = signature_of(kernel)
    return [each.name for each in signature.inputs if each in signature.outputs]


def _parameters(kernel: Kernel) -> list[TensorSpec | ScalarSpec]:
    """Returns a kernel's parameters, but for the parts of its search, which are the tuner's."""
    tuned = kernel.search.names if kernel.search else ()
    return [each for each in signature_of(kernel).parameters if each.name not in tuned]


def _free_types(kernel: Kernel) -> list[str]:
    signature = signature_of(kernel)
    given = {each.dtype for each in signature.inputs if not each.optional}
    return [name for name, _ in signature.type_choices if name not in given]


def _default(spec: TensorSpec | ScalarSpec) -> str | None:
    """Returns a parameter's default as a schema spells it, or None if it cannot."""
    value = getattr(spec, "default", REQUIRED)
    if value is REQUIRED:
        return "None" if spec.optional else None
    if isinstance(value, str):
        return json.dumps(value) if value.isascii() and value.isprintable() else None
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return repr(list(value) if isinstance(value, tuple) else value)


def schema_of(kernel: Kernel) -> str:
    updated, parameters = updated_inputs(kernel), _parameters(kernel)
    entries = [f"ScalarType? {name}=None" for name in _free_types(kernel)]
    trailing = True  # only the last parameters can have defaults
    for spec in reversed(parameters):
        kind = _TYPES[spec.kind] if isinstance(spec, ScalarSpec) else "Tensor"
        kind += f"(a{updated.index(spec.name)}!)" if spec.name in updated else ""
        trailing = trailing and _default(spec) is not None
        default = f"={_default(spec)}" if trailing else ""
        entries.insert(0, f"{kind}{'?' * spec.optional} {spec.name}{default}")
    count = len(signature_of(kernel).outputs) - len(updated)
    results = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
    return f"({', '.join(entries)}) -> {results}"


def match_schema(schema: Any, kernel: Kernel) -> dict[str, str]:
    """Returns the kernel's name for each argument: its own if all have one, or else by position."""
    specs = {each.name: each for each in _parameters(kernel)}
    own = [each.name for each in schema.arguments]
    known = [*specs, *_free_types(kernel)]

    def refused(cause: str) -> SignatureError:
        return SignatureError(f"{schema} does not fit {kernel.name}, {kernel.signature}: {cause}")

    if len(own) > len(known):
        raise refused(f"it has {len(own)} arguments, and the kernel {len(known)}")
    names = dict(zip(own, own if set(own) <= set(known) else known, strict=False))
    for argument in schema.arguments:
        name = names[argument.name]
        if name in known and name != argument.name and argument.name in known:
            raise refused(f"{argument.name!r} is where the kernel has {name!r}; name all alike")
        is_tensor = str(argument.type) in ("Tensor", "Optional[Tensor]")
        if is_tensor != isinstance(specs.get(name), TensorSpec):
            raise refused(f"{argument.name!r} is {argument.type}, unlike the kernel's {name!r}")
        writes = bool(argument.alias_info and argument.alias_info.is_write)
        if writes != (name in updated_inputs(kernel)):
            raise refused(f"only one of them updates {argument.name!r} in place")
    for name, spec in specs.items():
        needed = not spec.optional and getattr(spec, "default", REQUIRED) is REQUIRED
        if needed and name not in names.values():
            raise refused(f"the kernel also needs {name!r}")
    count = len(signature_of(kernel).outputs) - len(updated_inputs(kernel))
    if [(str(each.type), each.alias_info) for each in schema.returns] != [("Tensor", None)] * count:
        raise refused(f"the kernel returns {count} new tensors")
    return names
