"""The ranges of a network's dynamic shapes."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from trtmc._signature.scalars import is_integer
from trtmc._tensorrt.network_index import network_inputs
from trtmc._tensorrt.operands import operand_of
from trtmc._tensorrt.tracked_network import TrackedNetwork

Shape = Sequence[int]
ShapeRange = Sequence[Shape]  # an input's min, opt and max shape
_Result = TypeVar("_Result")
_SIZES = range(2**31)


def checked_range(name: str, given: Any) -> list[tuple[int, ...]]:
    try:
        min_shape, opt_shape, max_shape = shapes = [tuple(shape) for shape in given]
        if all(is_integer(size) and int(size) in _SIZES for shape in shapes for size in shape):
            if all(a <= b <= c for a, b, c in zip(min_shape, opt_shape, max_shape, strict=True)):
                return [tuple(map(int, shape)) for shape in shapes]
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"the range of {name!r} is {given!r}; give its min, opt and max shape, in that "
        "order, with sizes from 0 to 2^31 - 1"
    )


def checked_profile(
    tracked: TrackedNetwork, shapes: Mapping[str, ShapeRange]
) -> list[tuple[Any, list[Shape]]]:
    """Returns each input that needs a range, with that range as TensorRT sees it.

    For an input whose values are a shape, as in TensorRT, the range is that of its values.
    """
    inputs = {tensor.name: tensor for tensor in network_inputs(tracked.network)}
    if unknown := [name for name in shapes if name not in inputs]:
        raise ValueError(f"there is no input {unknown[0]!r}; the inputs are {', '.join(inputs)}")
    ranges: list[tuple[Any, list[Shape]]] = []
    for name, tensor in inputs.items():
        operand = operand_of(tracked, tensor, "an input")
        declared = operand.type.shape
        if name not in shapes:
            if -1 in declared or tensor.is_shape_tensor:
                kind = "gives a shape" if tensor.is_shape_tensor else "is dynamic"
                raise ValueError(f"the input {name!r}, {operand.type}, {kind}; give its range")
            continue
        sizes = checked_range(name, shapes[name])
        for shape in [] if tensor.is_shape_tensor else sizes:
            if not operand.type.admits(shape):
                raise ValueError(f"the input {name!r} is {operand.type}, so it cannot be {shape}")
        carry = operand.carrier.carrying_shape if operand.carrier else tuple
        ranges.append((tensor, [carry(shape) for shape in sizes]))
    return ranges


def tensorrt_profile(
    tracked: TrackedNetwork, builder: Any, shapes: Mapping[str, ShapeRange]
) -> Any:
    """Returns a builder's `IOptimizationProfile` with these ranges."""
    profile = builder.create_optimization_profile()
    for tensor, sizes in checked_profile(tracked, shapes):
        describe = profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape
        describe(tensor.name, *sizes)
    return profile


@contextlib.contextmanager
def with_input_shapes(shapes: Sequence[tuple[Any, Shape]]) -> Iterator[None]:
    """Gives inputs fixed shapes for a while, so that TensorRT infers those of all the tensors."""
    declared = [
        (x, tuple(x.shape), [x.get_dimension_name(axis) for axis in range(len(x.shape))])
        for x, _ in shapes
    ]
    try:
        for tensor, shape in shapes:
            tensor.shape = shape
        yield
    finally:
        for tensor, shape, names in declared:
            tensor.shape = shape
            for axis, name in enumerate(names):
                if name:
                    tensor.set_dimension_name(axis, name)


def each_profile_shape(
    tracked: TrackedNetwork, profile: Mapping[str, ShapeRange], look: Callable[[], _Result]
) -> list[_Result]:
    """Returns what `look` finds while the inputs have their min, their opt and their max shape."""
    ranges = [each for each in checked_profile(tracked, profile) if not each[0].is_shape_tensor]
    found = []
    for point in range(3):
        with with_input_shapes([(tensor, sizes[point]) for tensor, sizes in ranges]):
            found.append(look())
    return found
