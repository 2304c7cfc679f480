"""What can be read of a plan with no TensorRT and no GPU: the records that trtmc's layers left."""

import ctypes
import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

EMBEDDED_PLUGIN_MARK = b"trtmc plugin in plan 1\0"
UNLESS_TRUSTED = (
    "which loads only if you say so; if you trust it, give --trust-kernels, or trust_kernels=True"
)

_NAME = rb"([A-Za-z0-9_.@-]{1,256})"
_CONTRACT = rb'(?=(\{\s*"[^\0]{1,1048576}))'
_RECORDS = (
    re.compile(rb"trtmc layer 1\n" + _NAME + rb"\n" + _CONTRACT),
    # From TensorRT 10 on, a plan has each field's name, a few numbers, and then its text.
    re.compile(
        rb"kernel_name\0.{0,15}?\0" + _NAME + rb"\0.{0,8}?shape_spec\0.{0,15}?\0" + _CONTRACT, re.S
    ),
)
_RTX_MAJOR_VERSION = 1


@dataclass(frozen=True)
class StoredLayer:
    kernel: str
    engine_id: str
    configs: list[str]  # the names of those in its table


def backend_of(plan: Any) -> str:
    return "trt_rtx" if list(plan[24:25]) == [_RTX_MAJOR_VERSION] else "trt"


def embeds_plugin(plan: Any) -> bool:
    """Uses the C library's search, since `re` would take a second for each gigabyte."""
    memmem, size = ctypes.CDLL(None).memmem, ctypes.c_size_t
    memmem.argtypes, memmem.restype = (
        [ctypes.c_void_p, size, ctypes.c_char_p, size],
        ctypes.c_void_p,
    )
    data = np.frombuffer(plan, np.uint8)
    return bool(
        memmem(data.ctypes.data, data.size, EMBEDDED_PLUGIN_MARK, len(EMBEDDED_PLUGIN_MARK))
    )


def stored_layers(plan: Any) -> list[StoredLayer]:
    """Raises ValueError if a layer's contract cannot be read."""
    layers = []
    for found in (each for record in _RECORDS for each in record.finditer(plan)):
        name = found[1].decode()
        try:
            spec = json.JSONDecoder().raw_decode(found[2].decode(errors="replace"))[0]
            configs = [str(each["name"]) for each in spec.get("table", {}).get("configs", ())]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ValueError(f"the contract of a layer of {name} cannot be read") from None
        layers.append(StoredLayer(name, str(spec.get("engine", "")), configs))
    return layers
