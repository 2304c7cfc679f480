"""One use of a kernel over ranges of sizes: its shapes, and the contract of each config."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trtmc._base.dtypes import DType, parse_dtype
from trtmc._base.samples import MakeInput, given_values, index_limit, random_values
from trtmc._signature.call import Call, TensorType
from trtmc._signature.contract import shape_spec
from trtmc._signature.dispatch_table import Usage
from trtmc._signature.expressions import Name, names_in, substitute
from trtmc._signature.model import Signature, Star, TensorSpec, element_name, solve
from trtmc._signature.rules import Box, Range, first_where
from trtmc._signature.scalars import is_integer
from trtmc._signature.search import Config, describe_config
from trtmc.autotune.buckets import Bucket
from trtmc.byok.kernel import Kernel, named_arguments, signature_of
from trtmc.errors import SignatureError

Sizes = dict[str, int]

# A larger input repeats this many random values: twice a prime, so that no two rows are alike.
_RANDOM_VALUES = 2 * 262147


@functools.lru_cache(maxsize=32)
def _random(position: int, dtype: DType, limit: int, positive: bool) -> np.ndarray:
    return random_values(np.random.default_rng(position), dtype, (_RANDOM_VALUES,), limit, positive)


def _plain(dim: Any) -> Any:
    return Name(dim.name) if isinstance(dim, Star) else dim


def _shape(spec: TensorSpec, sizes: Mapping[str, Any]) -> tuple[int, ...]:
    """Returns a tensor's shape at some sizes.

    A star is one axis. A size that is not given is dynamic.
    """
    dims = (substitute(_plain(d), lambda n: sizes.get(n.name, n)) for d in spec.dims)
    return tuple(each if isinstance(each, int) else -1 for each in dims)


@dataclass
class Problem:
    kernel: Kernel
    arguments: dict[str, Any]  # as from named_arguments, with a DType for each tensor
    ranges: dict[str, Range]
    constants: Mapping[str, np.ndarray]  # the inputs whose values are known
    make_input: MakeInput | None = None  # the network's own
    _specs: dict[str, str] = field(default_factory=dict)

    def named(self, sizes: Sizes) -> dict[str, Any]:
        lists = ((n, items) for n, items in self.arguments.items() if isinstance(items, tuple))
        known = {element_name(n, i): item for n, items in lists for i, item in enumerate(items)}
        known |= self.arguments | sizes
        return self.arguments | {
            spec.name: TensorType(self.arguments[spec.name], _shape(spec, known))
            for spec in signature_of(self.kernel).inputs
            if self.arguments[spec.name] is not None
        }

    def _usage(self, sizes: Sizes) -> Usage:
        assert self.kernel.search
        try:
            return Usage(signature_of(self.kernel), self.kernel.search, self.named(sizes))
        except SignatureError as error:
            raise SignatureError(f"{self.kernel.name}: {error}") from None

    @functools.cached_property
    def usage(self) -> Usage:
        return self._usage({name: low for name, (low, high) in self.ranges.items() if low == high})

    def call_at(self, sizes: Sizes) -> Call:
        """Returns a call at some sizes, for its inputs and outputs, which no config changes."""
        return self._usage(sizes).any_call

    def values(self, call: Call, make_input: MakeInput | None, positive: bool) -> list[np.ndarray]:
        """Returns each input's values, or some to repeat."""
        shapes = {each.name: each.type.shape for each in call.inputs}
        found = []
        for position, each in enumerate(call.inputs):
            shape, known = shapes[each.name], self.constants.get(each.name)
            if known is not None and known.size != math.prod(shape):
                raise ValueError(f"{each.name!r} has the shape {known.shape}, not {shape}")
            for make in (make_input, self.make_input):
                known = given_values(make, each.name, shape, each.dtype) if known is None else known
            if known is None:
                limit = 0 if each.dtype.is_float else index_limit(each.name, each.dtype, shapes)
                known = _random(position, each.dtype, limit, positive)[: math.prod(shape)]
            found.append(known.astype(each.dtype.numpy, copy=False).reshape(-1))
        return found

    def spec(self, config: Config) -> str:
        if (name := describe_config(config)) not in self._specs:
            call = self.usage.fixed(config)
            self._specs[name] = shape_spec(call, [len(each.dims) for each in call.inputs])
        return self._specs[name]

    def points(self, bucket: Bucket) -> list[Sizes]:
        """Returns the sizes to time, then others to check: both ends, and an odd one between them.

        Each is the nearest that the signature takes. There are none if it takes none.
        """

        def nearest(box: Box, downwards: bool) -> Sizes | None:
            return first_where(self.usage.admitted, box, downwards)

        def below(sizes: Sizes) -> Sizes | None:
            return nearest({n: (bucket.ranges[n][0], s) for n, s in sizes.items()}, True)

        odd = {n: min((low + high) // 2 | 1, high) for n, (low, high) in bucket.ranges.items()}
        found = [below(bucket.timed), nearest(bucket.ranges, False), nearest(bucket.ranges, True)]
        found.append(below(odd))
        return [s for i, s in enumerate(found) if s is not None and s not in found[:i]]


def _checked_range(name: str, given: Any) -> Range:
    ends = (given, given) if is_integer(given) else given
    if isinstance(ends, tuple | list) and len(ends) == 2 and all(map(is_integer, ends)):
        if 0 <= ends[0] <= ends[1] < 2**31:
            return int(ends[0]), int(ends[1])
    raise SignatureError(f"{name} is {given!r}; give a size, or its min and max, below 2^31")


def _sizes_of(spec: TensorSpec, array: np.ndarray) -> Sizes:
    shape, star = list(array.shape), [isinstance(dim, Star) for dim in spec.dims]
    if any(star):
        start, end = star.index(True), len(shape) - star[::-1].index(True)
        shape[start:end] = [int(np.prod(shape[start:end]))]
    if len(shape) != len(spec.dims):
        raise SignatureError(f"{spec.name!r} has the shape {array.shape}, but is declared {spec}")
    pairs = zip(spec.dims, shape, strict=True)
    return {n: s for dim, size in pairs for n, s in solve(_plain(dim), size) if isinstance(s, int)}


def dimensions_of(signature: Signature, spec: TensorSpec) -> set[str]:
    """Returns the names in an input's shape, but for those that scalars give."""
    scalars = {each.name for each in signature.scalars}
    names = (name for dim in spec.dims for name in names_in(_plain(dim)))
    return {name for name in names if name.partition("[")[0] not in scalars}


def _described(kernel: Kernel, given: dict[str, Any]) -> Problem:
    signature = signature_of(kernel)
    choices = dict(signature.type_choices)
    constants, present = {}, []
    sizes: Sizes = {}
    types: dict[Any, DType] = {}
    for spec in signature.inputs:
        value = given.pop(spec.name, None if spec.optional else True)
        if isinstance(value, np.ndarray | np.generic):
            constants[spec.name] = np.asarray(value)
            sizes |= _sizes_of(spec, constants[spec.name])
            types |= {} if spec.dtype in types else {spec.dtype: parse_dtype(value.dtype)}
        elif value is not True and not (spec.optional and value in (None, False)):
            raise SignatureError(f"{spec.name} is {value!r:.40}; give True, None or a NumPy array")
        present += [spec] if value is not None and value is not False else []
    for name in {each.dtype for each in present if isinstance(each.dtype, str)}:
        if name in given:
            types[name] = parse_dtype(given.pop(name))
        elif name not in types and name not in choices:
            raise SignatureError(f"it needs the type {name}")
        types.setdefault(name, choices.get(name, [types.get(name)])[0])  # type: ignore[arg-type]
    ranges: dict[str, Range] = {}
    for spec in present:
        for name in sorted(dimensions_of(signature, spec) - set(ranges)):
            size = given.pop(name, sizes.get(name, 1 if Star(name) in spec.dims else None))
            if size is None:
                raise SignatureError(f"it needs the size {name}, or its min and max")
            ranges[name] = _checked_range(name, size)
    given |= {s.name: types[s.dtype] if isinstance(s.dtype, str) else s.dtype for s in present}
    return Problem(kernel, given, dict(sorted(ranges.items())), constants)


def described_problem(kernel: Kernel, given: Mapping[str, Any]) -> Problem:
    """Returns the problem that the keywords of Tuner.tune describe."""
    try:
        problem = _described(kernel, dict(given))
    except SignatureError as error:
        raise SignatureError(f"{kernel.name}: {error}") from None
    problem.arguments = named_arguments(kernel, (), problem.arguments)
    return problem


def network_problem(
    kernel: Kernel, usage: Usage, ranges: Box, constants: Mapping[str, np.ndarray]
) -> Problem:
    arguments = {n: v.dtype if isinstance(v, TensorType) else v for n, v in usage.named.items()}
    return Problem(kernel, arguments, dict(ranges), constants)
