"""Whether a kernel library fits the engines that are to call it.

A misfit is a warning. A library's signature may have been overridden, and its code may be hidden.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from trtmc._base.dtypes import DType
from trtmc._base.log import warn
from trtmc._bundle.bundle import EngineFacts, KernelLayer
from trtmc._cuda.device import Gpu
from trtmc._library.device_code import architectures_in, runs_on
from trtmc._library.kernel_library import read_library
from trtmc._signature.call import Call, CallTensor, ScalarArgument
from trtmc._signature.expressions import Name
from trtmc._signature.float_expressions import FloatExpr
from trtmc._signature.model import CallArgument, Literal, Signature, Star, TensorUse
from trtmc._signature.parser import parse_signature

_ALSO_TAKEN = {"float": ("int", "bool"), "int": ("bool",), "bool": ("int",)}


def describe_arguments(call: Call) -> list[str]:
    """Returns what a call passes, such as `float16[?, 768]` and `int`."""
    return [
        each.kind
        if isinstance(each, ScalarArgument)
        else str(CallTensor("", call.tensor(each).dtype, each.dims).type)
        for each in call.arguments
    ]


def _takes_tensor(signature: Signature, use: TensorUse, given: str, types: dict[str, str]) -> bool:
    tensors = *signature.inputs, *signature.outputs, *signature.workspaces
    spec = next(each for each in tensors if each.name == use.name)
    if not (parts := re.fullmatch(r"(\w+)\[(.*)\]", given)):
        return given == "none" and spec.optional
    dtype, shape = parts[1], parts[2].split(", ") if parts[2] else []
    if isinstance(spec.dtype, DType):
        allowed = [spec.dtype.name]
    else:
        choices = [each.name for each in dict(signature.type_choices).get(spec.dtype, ())]
        first = types.setdefault(spec.dtype, dtype)
        allowed = [first] if first in (choices or [first]) else []
    dims = spec.dims if use.dims is None else use.dims
    is_starred = any(isinstance(dim, Star) for dim in dims)
    if len(shape) < len(dims) - is_starred or (len(shape) > len(dims) and not is_starred):
        return False
    # A star puts only the last dimensions in known places.
    pairs = zip(reversed(dims), reversed(shape), strict=False)
    for dim, size in pairs:
        if isinstance(dim, Star):
            break
        if isinstance(dim, int) and size not in ("?", str(dim)):
            return False
    return dtype in allowed


def _takes(signature: Signature, own: CallArgument, given: str, types: dict[str, str]) -> bool:
    if isinstance(own, TensorUse):
        return _takes_tensor(signature, own, given, types)
    if isinstance(own, Literal):
        return "[" not in given
    scalars = {each.name: each for each in signature.scalars}
    if isinstance(own, Name) and (spec := scalars.get(own.name)):
        return given in (spec.kind, *_ALSO_TAKEN.get(spec.kind, ()), *["none"] * spec.optional)
    if isinstance(own, FloatExpr):
        return given == "float"
    return given == ("ints" if isinstance(own, tuple) else "int")


def takes_arguments(signature: Signature, arguments: Sequence[str]) -> bool:
    types: dict[str, str] = {}
    pairs = zip(signature.call, arguments, strict=False)
    return len(arguments) == len(signature.call) and all(
        _takes(signature, own, given, types) for own, given in pairs
    )


def _misfit(
    path: Path, function: str, layers: Iterable[KernelLayer], gpu: Gpu | None
) -> str | None:
    if text := read_library(path).signatures.get(function):
        signature = parse_signature(text)
        for arguments in dict.fromkeys(tuple(each.arguments) for each in layers):
            if arguments and not takes_arguments(signature, arguments):
                own = " ".join(text.split())
                return f"the engine passes it {', '.join(arguments)}, but its signature is {own}"
    if gpu and (architectures := architectures_in(path.read_bytes())):
        if not any(runs_on(each, gpu.architecture) for each in architectures):
            return f"it has code for {', '.join(architectures)}, but the engine is for {gpu}"
    return None


def warn_of_misfits(
    libraries: Mapping[str, tuple[Path, str]], engines: Sequence[EngineFacts], gpu: Gpu | None
) -> None:
    """Checks each kernel's library and function, which are given by the kernel's name."""
    for name, (path, function) in libraries.items():
        layers = [
            each for engine in engines for each in engine.kernel_layers if each.kernel == name
        ]
        if layers and path.is_file() and (cause := _misfit(path, function, layers, gpu)):
            warn(f"{path} does not fit the kernel {name}: {cause}")
