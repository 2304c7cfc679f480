"""An engine's inputs and outputs as a host sees them that knows nothing of trtmc."""

import re
from typing import Any

from trtmc._base import dtypes
from trtmc._bundle.bundle import EngineFacts, Port
from trtmc._tensorrt.adapter import TensorRT
from trtmc._tensorrt.execution import LoadedEngine
from trtmc.errors import BundleError, TrtmcError

# Any other type may be carried as int32.
_PLAIN_TYPE = re.compile(r"(float32|float16|int32)\[((?:(?:\?|[0-9]+)(?:, |(?=\])))*)\]")


def read_ports(tensorrt: TensorRT, plan: Any) -> list[Port] | None:
    """Reads the ports of an engine that was just built. It may know more sizes than its network."""
    if tensorrt.builds_without_gpu:
        return None
    try:
        loaded = LoadedEngine(tensorrt, plan, allows_host_code=True)
    except TrtmcError:
        return None  # with the GPU's memory taken, say; the plan is still good
    engine = loaded.engine
    return [
        Port(
            name,
            name in loaded.inputs,
            dtypes.parse_dtype(engine.get_tensor_dtype(name)).name,
            list(loaded.declared_shape(name)),
            bool(engine.is_shape_inference_io(name)),
            loaded.aliases.get(name),
        )
        for name in (*loaded.inputs, *loaded.outputs)
    ]


def ports_of(engine: EngineFacts) -> list[Port]:
    """Returns the ports that the bundle records, or else what its network's types tell."""
    if engine.ports is not None:
        return engine.ports
    ports = []
    for is_input, tensors in ((True, engine.inputs), (False, engine.outputs)):
        for name, text in tensors.items():
            if not (parts := _PLAIN_TYPE.fullmatch(text)):
                raise BundleError(
                    f"the bundle does not say how TensorRT shows {name!r}, which is {text}; "
                    "build it again, with TensorRT"
                )
            sizes = [int(each.replace("?", "-1")) for each in parts[2].split(", ") if each]
            ports.append(Port(name, is_input, parts[1], sizes))
    return ports
