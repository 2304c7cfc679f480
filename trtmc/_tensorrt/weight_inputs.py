"""The names of inputs that are weights. Each ends with where its values start in the weights' file.

So a host needs nothing but the engine to bind them.
"""

import re

ALIGNMENT = 256
_OFFSET = re.compile(r"@([0-9]{1,19})\Z")


def weight_input_name(name: str, offset: int) -> str:
    return f"{name}@{offset}"


def weight_name(input_name: str) -> str:
    """Returns the name that a weight would have as a constant."""
    return _OFFSET.sub("", input_name)


def weight_offset(input_name: str) -> int | None:
    """Returns None for an input that is no weight."""
    found = _OFFSET.search(input_name)
    return int(found[1]) if found else None
