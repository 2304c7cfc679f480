"""A `__global__` function's parameters, and where the fields of a vector or a struct lie."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trtmc._base.dtypes import DType
from trtmc._signature.by_value import STRUCT, Number, Vector, find_vector
from trtmc._signature.expressions import Expr
from trtmc._signature.model import TensorSpec
from trtmc.errors import SignatureError

Types = dict[str, DType]  # of the type variables
Record = dict[str, Any]

MAX_BYTES = 4096
_ADDRESS = Number("unsigned", 8)
# What a struct's field is, unless its type is stated.
_PLAIN_FIELDS = {
    **{"pointer": _ADDRESS, "null": _ADDRESS},
    **{"int": Number("signed", 4), "bool": Number("unsigned", 1), "float": Number("float", 4)},
}


@dataclass(frozen=True)
class Parameter:
    """One of the `__global__` function's, or a field of one."""

    name: str
    kind: str  # pointer, null, int, bool, float, or the type of one that has fields
    record: Record
    tensor: TensorSpec | None = None
    value: Expr | None = None  # of an int or a bool, in the signature's names
    fields: tuple["Parameter", ...] = ()

    def record_for(self, types: Types) -> Record:
        """Returns what the launcher reads."""
        if not self.fields:
            return {"name": self.name} | self.record
        layout = layout_of(self, types)
        return {
            "name": self.name,
            "bytes": layout.size,
            "fields": [f.record() for f in layout.fields],
        }


@dataclass(frozen=True)
class Field:
    source: Parameter
    number: Number
    offset: int = 0

    def record(self) -> Record:
        own = self.source.record
        if self.number.is_float and "integer" in own:
            own = {"float": {"size": own["integer"]}}
        place = {"offset": self.offset, "bytes": self.number.size, "number": self.number.kind}
        return {"name": self.source.name} | own | place


@dataclass(frozen=True)
class Layout:
    fields: list[Field]
    size: int
    alignment: int


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _vector_layout(parameter: Parameter, vector: Vector) -> Layout:
    number, taken = vector.number, ("int", "bool", *["float"] * vector.number.is_float)
    for each in parameter.fields:
        if each.fields or each.kind not in taken:
            raise SignatureError(f"{parameter.kind}(...) cannot hold {each.name}")
    fields = [Field(each, number, i * number.size) for i, each in enumerate(parameter.fields)]
    return Layout(fields, vector.lanes * number.size, vector.alignment)


def layout_of(parameter: Parameter, types: Mapping[str, DType]) -> Layout:
    """Lays a parameter out as C does."""
    if not parameter.fields:
        number = _PLAIN_FIELDS[parameter.kind]
        return Layout([Field(parameter, number)], number.size, number.size)
    if parameter.kind != STRUCT:
        name = str(types.get(parameter.kind, parameter.kind))
        if (vector := find_vector(name)) is None:
            raise SignatureError(f"{parameter.name} would be {name}, which is not passed by value")
        return _vector_layout(parameter, vector)
    members = [layout_of(each, types) for each in parameter.fields]
    fields, end = [], 0
    for member in members:
        start = _round_up(end, member.alignment)
        fields += [Field(each.source, each.number, start + each.offset) for each in member.fields]
        end = start + member.size
    if end > MAX_BYTES:
        raise SignatureError(f"a struct has {end} bytes; the limit is {MAX_BYTES}")
    alignment = max(each.alignment for each in members)
    return Layout(fields, _round_up(end, alignment), alignment)
