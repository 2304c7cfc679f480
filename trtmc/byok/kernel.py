"""A kernel with a signature: the one object that goes into networks, and can be called."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from trtmc._base.files import PathLike
from trtmc._cuda import device
from trtmc._cuda.frameworks import Framework
from trtmc._library.kernel_library import read_library
from trtmc._library.module import Module, library_of, load_module
from trtmc._plugin.direct_call import run_call, standalone_layer
from trtmc._plugin.library import check_kernel_name, load_plugin
from trtmc._signature.binding import bind, name_arguments
from trtmc._signature.call import Call, TensorType
from trtmc._signature.dispatch_table import UNSET, Choice, Usage
from trtmc._signature.limits import LaunchLimits
from trtmc._signature.model import Signature
from trtmc._signature.parser import parse_signature
from trtmc._signature.search import Search, checked_search
from trtmc._signature.shape_tensors import extent_name, with_shape_tensors
from trtmc._tensorrt.adapter import register_everywhere
from trtmc._tensorrt.kernel_layer import add_call, warn_of_default_config
from trtmc._tensorrt.operands import Operand, own_operand
from trtmc._tensorrt.runtime_sizes import add_extent, shape_tensor_length
from trtmc._tensorrt.tracked_network import TrackedNetwork, track
from trtmc.errors import KernelError, SignatureError


@dataclass(frozen=True, eq=False)
class Tuned:
    """What a tuner knew of a kernel. It compares by identity, which a direct call can afford."""

    choices: Sequence[Choice] = ()


@dataclass(frozen=True)
class Kernel:
    """A function of a kernel library, with its signature. `trtmc.load_kernel` makes one.

    Attributes:
        name: What engines know it by.
        library: The file that it was loaded from.
        function: Its name in that library.
        signature: Its inputs, outputs and scalars, as text.
        search: Its configs, if it can be tuned.
        reference: A function that computes the same, if it was given one.
    """

    name: str
    library: Path
    function: str
    signature: str
    search: Search | None = field(default=None, repr=False)
    _tuned: Tuned = field(default=Tuned(), repr=False)
    _launches: tuple[LaunchLimits, ...] = field(default=(), repr=False, compare=False)
    reference: Callable[..., Any] | None = field(default=None, repr=False, compare=False)
    _is_padded: bool = field(default=False, repr=False)
    # The length of each scalar that comes from a shape tensor.
    _shape_tensors: tuple[tuple[str, int], ...] = field(default=(), repr=False)

    def padded(self) -> "Kernel":
        """Returns the kernel with each counted output at the size of its bound.

        The rows that the kernel does not write are zeros. Nothing then waits for the count, so it
        can be captured in a CUDA graph.

        Returns:
            The same function, under the same name.

        Raises:
            SignatureError: If no output's size depends on the data.
        """
        if not signature_of(self).counts:
            raise SignatureError(f"{self.name} has no output whose size depends on the data")
        return replace(self, _is_padded=True)

    def add_to(self, network: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Adds a layer that calls the kernel to a network.

        Args:
            network: Any TensorRT `INetworkDefinition`, weakly or strongly typed.
            *arguments: Its inputs and scalars, in the signature's order. An input is an `ITensor`,
                or a NumPy array that becomes a constant. An `int` or a `list[int]` can be a shape
                tensor.
            **keywords: The same by name. A part of the kernel's search is fixed by giving it.

        Returns:
            The output's `ITensor`, or a tuple of several.

        Raises:
            SignatureError: If the arguments do not fit the signature.
        """
        tracked = track(network)
        kernel, arguments, keywords = _taking_shape_tensors(self, tracked, arguments, keywords)
        named = named_arguments(kernel, arguments, keywords)
        for name in input_names(kernel, named):
            named[name] = own_operand(tracked, named[name], f"{self.name}: {name!r}")
        call = call_of(kernel, named)
        return _one_or_all(
            add_call(tracked, self.name, call, [named[each.name] for each in call.inputs])
        )

    def __call__(
        self, /, *arguments: Any, out: Any = None, stream: Any = None, **keywords: Any
    ) -> Any:
        """Runs the kernel outside any engine.

        Args:
            *arguments: Its inputs and scalars, in the signature's order. An input is a DLPack
                tensor on the GPU, which is not copied, or a NumPy array.
            out: The tensor, or the tensors, to write the new outputs to. A counted one has the size
                of its bound, and its first rows are returned.
            stream: By default, the current one of torch or CuPy, if the tensors are theirs.
            **keywords: The inputs and scalars by name.

        Returns:
            The output, or a tuple of several, from the same library as the inputs.

        Raises:
            SignatureError: If the arguments do not fit the signature.
            KernelError: If the kernel raises, or its launch fails.
        """
        named = named_arguments(self, arguments, keywords)
        names = input_names(self, named)
        given = [named[name] for name in names]
        framework = Framework(given)
        handle = framework.stream(stream)
        with _naming(self), device.using_device_of(given):
            inputs = [device.to_gpu(named[name], repr(name), handle) for name in names]
            named |= {n: TensorType(a.dtype, a.shape) for n, a in zip(names, inputs, strict=True)}
            call, layer = _prepared(self, tuple(named.items()))
            if out is not None:
                out = out if isinstance(out, list | tuple) else [out]
                new = sum(each.updates is None for each in call.outputs)
                if len(out) != new:
                    raise ValueError(f"out has {len(out)} tensors, but the kernel makes {new}")
            return _one_or_all(run_call(layer, call, given, inputs, out, framework, handle))


@dataclass(frozen=True, kw_only=True)
class SearchedCall(Call):
    """A call of a kernel that has a search, with what a tuner needs to write its table again."""

    kernel: Kernel = field(compare=False)
    usage: Usage = field(compare=False)


def searched_call(kernel: Kernel, usage: Usage) -> SearchedCall:
    """Returns the call whose table holds all that has been tuned of the kernel."""
    return SearchedCall(**vars(usage.tabled(kernel._tuned.choices)), kernel=kernel, usage=usage)


def _one_or_all(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


@contextlib.contextmanager
def _naming(kernel: Kernel) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SignatureError(f"{kernel.name}: {error}") from None


@functools.lru_cache(maxsize=1024)
def _prepared(kernel: Kernel, arguments: tuple[tuple[str, Any], ...]) -> tuple[Call, Any]:
    named = dict(arguments)
    call = _bound(kernel, signature_of(kernel), named)
    if call.is_untuned:
        warn_of_default_config(kernel.name)
    return call, standalone_layer(kernel.name, call, [named[each.name] for each in call.inputs])


def _bound(kernel: Kernel, signature: Signature, named: Mapping[str, Any]) -> Call:
    if kernel.search is None:
        return bind(signature, named)
    return searched_call(kernel, Usage(signature, kernel.search, named))


def signature_of(kernel: Kernel) -> Signature:
    signature = parse_signature(kernel.signature)
    if kernel._shape_tensors:
        signature = with_shape_tensors(signature, dict(kernel._shape_tensors))
    return replace(signature, is_padded=True) if kernel._is_padded else signature


def fed_by_shape_tensors(kernel: Kernel, lengths: Mapping[str, int]) -> Kernel:
    """Returns a kernel that has an empty input in place of each of these scalars."""
    with _naming(kernel):
        if parts := lengths.keys() & (kernel.search.names if kernel.search else ()):
            raise SignatureError(
                f"{min(parts)!r} is a part of its search, so it cannot be a tensor"
            )
        with_shape_tensors(signature_of(kernel), lengths)
    return replace(kernel, _shape_tensors=tuple(lengths.items()))


def _taking_shape_tensors(
    kernel: Kernel, tracked: TrackedNetwork, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Kernel, tuple[Any, ...], dict[str, Any]]:
    signature = signature_of(kernel)
    given = dict(zip((each.name for each in signature.parameters), arguments, strict=False))
    integers = (each.name for each in signature.scalars if each.kind in ("int", "ints"))
    values = {name: (given | keywords).get(name) for name in integers}
    tensors = {n: v for n, v in values.items() if isinstance(v, tracked.tensorrt.module.ITensor)}
    # Too many arguments, or one that is given twice, are refused later.
    if not tensors or len(given) < len(arguments) or given.keys() & keywords.keys():
        return kernel, arguments, keywords
    lengths = {}
    for name, tensor in tensors.items():
        what = f"{kernel.name}: {name!r}"
        lengths[name] = shape_tensor_length(own_operand(tracked, tensor, what).value, what)
    fed = fed_by_shape_tensors(kernel, lengths)
    extents = {extent_name(n): add_extent(tracked, each, lengths[n]) for n, each in tensors.items()}
    return fed, (), {n: v for n, v in (given | keywords).items() if n not in tensors} | extents


def named_arguments(
    kernel: Kernel, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns every argument by name. A part of the search is UNSET, unless the caller fixes it."""
    signature, search = signature_of(kernel), kernel.search
    with _naming(kernel):
        if search is None:
            return name_arguments(signature, arguments, keywords)
        keywords = {name: value for name, value in keywords.items() if value is not UNSET}
        given = (
            dict(zip((p.name for p in signature.parameters), arguments, strict=False)) | keywords
        )
        parts = {name: given.get(name, UNSET) for name in search.names}
        for name, values in search.parts:
            if name in given and (np.ndim(parts[name]) or parts[name] not in values):
                raise SignatureError(f"{name} is {parts[name]!r}, but its candidates are {values}")
        filled = {name: value for name, value in search.configs[0].items() if name not in given}
        passed = {n: v for n, v in (filled | keywords).items() if n not in search.compiled}
        return name_arguments(signature, arguments, passed) | parts


def input_names(kernel: Kernel, named: Mapping[str, Any]) -> list[str]:
    return [each.name for each in signature_of(kernel).inputs if named[each.name] is not None]


def call_of(kernel: Kernel, named: Mapping[str, Any]) -> Call:
    """Binds arguments to a kernel. `named` has an Operand or a TensorType for each tensor."""
    types = {name: each.type if isinstance(each, Operand) else each for name, each in named.items()}
    with _naming(kernel):
        return _bound(kernel, replace(signature_of(kernel), launches=kernel._launches), types)


def load_kernel(
    library: PathLike | Module,
    function: str | None = None,
    *,
    name: str | None = None,
    signature: str | None = None,
    search: Search | None = None,
    reference: Callable[..., Any] | None = None,
) -> Kernel:
    """Loads a function of a kernel library, and binds it to a name for the life of the process.

    Args:
        library: The library's file, or a module from `trtmc.compile`.
        function: By default the library's only one, or `run`.
        name: What engines know it by. By default the file's stem, followed by `.FUNCTION` unless
            that is `run`.
        signature: For a library that carries none, or in place of its own.
        search: One over the kernel's scalars, for a library that carries none.
        reference: A NumPy or torch function from the inputs and scalars to the right outputs.
            `trtmc.check` uses it, and so does `verify` where the kernel is a custom operator's.

    Returns:
        The kernel, to add to networks or to call.

    Raises:
        FileNotFoundError: If there is no such file.
        KernelError: If the library cannot be loaded or lacks the function or a signature, or if the
            name is bound to another function.
        SignatureError: If the signature or the search is malformed.
    """
    if reference is not None and not callable(reference):
        raise TypeError(f"the reference must be a function, not {reference!r}")
    kernel = read_kernel(library, function, name=name, signature=signature, search=search)
    load_plugin().load_kernel(kernel.library, kernel.function, kernel.name)
    register_everywhere(load_plugin())
    return replace(kernel, reference=reference)


def read_kernel(
    library: PathLike | Module,
    function: str | None = None,
    *,
    name: str | None = None,
    signature: str | None = None,
    search: Search | None = None,
) -> Kernel:
    """As `load_kernel`, but runs none of the library's code, which may be for another machine."""
    module = library if isinstance(library, Module) else load_module(library)
    path, signatures = library_of(module), module.signatures
    if function is None and signatures:
        function = next(iter(signatures)) if len(signatures) == 1 else "run"
    if function is None or function not in signatures:
        listed = ", ".join(signatures) or "none"
        raise KernelError(
            f"{path} has no function {function or 'run'!r}; its TVM-FFI functions: {listed}"
        )
    text = signature if signature is not None else signatures[function]
    if text is None:
        raise KernelError(f"{path} carries no signature for {function!r}; pass one, as signature=")
    if name is None:
        stem = re.sub(r"[^A-Za-z0-9_.@-]", "_", path.stem)
        name = stem if function == "run" or function == stem else f"{stem}.{function}"
    carried = module._searches.get(function)
    if search is not None and carried is not None and carried.compiled:
        raise ValueError(f"{path} has variants that are compiled for its own search; give none")
    search = carried if search is None else checked_search(search)
    parsed = parse_signature(text)
    kernel = Kernel(
        check_kernel_name(name), path, function, parsed.text, search and search.fitted(parsed)
    )
    if signature is None:  # the launches are in the names of the library's own
        kernel = replace(kernel, _launches=read_library(path).launches.get(function, ()))
    return kernel
