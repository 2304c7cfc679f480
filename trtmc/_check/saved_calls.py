"""Reads the call that a failing layer has saved. plugin/core/saved_call.cc writes it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from trtmc._base.dtypes import parse_dtype
from trtmc._base.files import PathLike, existing_file
from trtmc._cuda import device
from trtmc._signature.expressions import Name
from trtmc._signature.model import TensorUse
from trtmc.byok.kernel import Kernel, signature_of

VERSION = 1


def _tensor(path: Path, record: Any) -> np.ndarray:
    dtype, shape = parse_dtype(record["dtype"]), tuple(record["shape"])
    size = device.byte_size(shape, dtype)
    raw = (
        np.fromfile(existing_file(path, "saved input"), np.uint8) if size else np.zeros(0, np.uint8)
    )
    if raw.size != size:
        raise ValueError(f"{path.name} has {raw.size} bytes, and not {size}")
    return device.unpacked(raw, shape, dtype)


def _arguments(folder: Path, record: Any, kernel: Kernel) -> dict[str, Any]:
    signature, named = signature_of(kernel), {}
    if len(record["arguments"]) != len(signature.call):
        raise ValueError(f"it is a call of {record['kernel']}, with other arguments")
    parameters = {each.name for each in signature.parameters}
    for index, (own, saved) in enumerate(zip(signature.call, record["arguments"], strict=True)):
        if isinstance(own, TensorUse) and own.name in parameters:
            named[own.name] = saved and _tensor(folder / f"{index}.bin", saved)
        elif isinstance(own, Name) and own.name in parameters:
            named[own.name] = saved
    variants = kernel.search.variants if kernel.search else {"": {}}
    if record["variant"] not in variants:
        raise ValueError(f"it is a call of the config {record['variant']}, which the library lacks")
    return named | variants[record["variant"]]


def read_saved_call(folder: PathLike, kernel: Kernel) -> dict[str, Any]:
    """Returns the inputs, the scalars and the config, by the kernel's names for them."""
    path = existing_file(Path(folder, "call.json"), "saved call")
    try:
        record = json.loads(path.read_bytes())
        if record["version"] > VERSION:
            raise ValueError("it is from a newer trtmc; upgrade this one")
        return _arguments(path.parent, record, kernel)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = error if type(error) is ValueError else f"call.json is damaged ({error!r})"
        raise ValueError(f"{folder} cannot be replayed with {kernel.name}: {cause}") from None
