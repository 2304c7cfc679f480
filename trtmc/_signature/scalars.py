"""Checks a scalar argument against its declared kind."""

import numbers
from typing import Any

from trtmc._signature.expressions import INT64
from trtmc._signature.model import MAX_LIST_LENGTH, ScalarSpec
from trtmc.errors import SignatureError

_EXPECTED = {
    "int": "a whole number of at most 64 bits",
    "float": "a number",
    "bool": "True or False",
    "str": "UTF-8 text with no NUL",
    "ints": f"a list of at most {MAX_LIST_LENGTH} whole numbers",
    "floats": f"a list of at most {MAX_LIST_LENGTH} numbers",
}


def is_integer(value: Any) -> bool:
    return (
        isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) in INT64
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and (
        not isinstance(value, numbers.Integral) or is_integer(value)
    )


def unwrap_dims(value: Any) -> Any:
    """Returns TensorRT's `Dims`, which is no Sequence, as a tuple, and anything else as it is."""
    return tuple(value) if any(each.__name__ == "Dims" for each in type(value).__mro__) else value


def checked_scalar(spec: ScalarSpec, value: Any) -> Any:
    """Checks a scalar, and returns it as a plain Python value. It takes NumPy's too."""
    value = unwrap_dims(value)
    if getattr(value, "ndim", None) in (0, 1) and hasattr(value, "tolist"):
        value = value.tolist()
    if value is None and spec.optional:
        return None
    if spec.kind == "int" and is_integer(value):
        return int(value)
    if spec.kind == "float" and (isinstance(value, float) or is_integer(value)):
        return float(value)
    if spec.kind == "bool" and isinstance(value, bool):
        return value
    if spec.kind == "str" and isinstance(value, str):
        if not any(char == "\0" or "\ud800" <= char <= "\udfff" for char in value):
            return value
    elif spec.kind == "ints" and isinstance(value, list | tuple):
        if len(value) <= MAX_LIST_LENGTH and all(map(is_integer, value)):
            return tuple(map(int, value))
    elif spec.kind == "floats" and isinstance(value, list | tuple):
        if len(value) <= MAX_LIST_LENGTH and all(map(_is_number, value)):
            return tuple(map(float, value))
    raise SignatureError(f"{spec.name!r} must be {_EXPECTED[spec.kind]}, not {value!r}")
