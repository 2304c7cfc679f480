"""Lets an `int` or a `list[int]` come from one of TensorRT's shape tensors.

The kernel's layer gets one more input, an empty tensor whose other dimensions are those integers.
To all that follows, they are then dimensions like any other.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from trtmc._base.dtypes import INT32
from trtmc._signature.expressions import Name
from trtmc._signature.model import (
    MAX_RANK,
    ScalarSpec,
    Signature,
    TensorSpec,
    element_name,
)
from trtmc.errors import SignatureError

MAX_LENGTH = MAX_RANK - 2  # the empty axis takes one, and TensorRT 8.6 has one fewer


def extent_name(scalar: str) -> str:
    """Returns the name of the empty input that stands for a scalar."""
    return f"{scalar}.extent"


def _elements(spec: ScalarSpec, length: int) -> tuple[Name, ...]:
    if spec.kind == "int" and length == 1:
        return (Name(spec.name),)
    if spec.kind == "ints" and 1 <= length <= MAX_LENGTH:
        return tuple(Name(element_name(spec.name, index)) for index in range(length))
    raise SignatureError(
        f"{spec.name!r} cannot come from a tensor of {length if length >= 0 else 'varying'} "
        f"elements; an int takes a shape tensor of 1, and a list[int] one of 1 to {MAX_LENGTH}"
    )


def with_shape_tensors(signature: Signature, lengths: Mapping[str, int]) -> Signature:
    """Returns the signature for when some scalars are shape tensors, of these lengths."""
    specs = [each for each in signature.scalars if each.name in lengths]
    elements = {each.name: _elements(each, lengths[each.name]) for each in specs}
    lists = {each.name: elements[each.name] for each in specs if each.kind == "ints"}
    return dataclasses.replace(
        signature,
        parameters=(
            *(each for each in signature.parameters if each not in specs),
            *(TensorSpec(extent_name(name), INT32, (0, *own)) for name, own in elements.items()),
        ),
        shape_lists=tuple((name, lengths[name]) for name in lists),
        call=tuple(lists.get(a.name, a) if isinstance(a, Name) else a for a in signature.call),
    )


def scalars_of_extents(signature: Signature, named: Mapping[str, Any]) -> dict[str, Any]:
    """Turns each empty array that stands for a scalar back into that scalar."""
    found = {}
    for name, value in named.items():
        if (scalar := name.partition(".")[0]) != name:
            value = (
                list(value.shape[1:]) if scalar in dict(signature.shape_lists) else value.shape[1]
            )
        found[scalar] = value
    return found
