"""What the runtime must know about an engine's inputs and outputs, and TensorRT does not store.

It travels at the end of the engine's name, so a plan needs no second file.
"""

import base64
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from trtmc._base.dtypes import parse_dtype
from trtmc._signature.carriers import Carrier
from trtmc._tensorrt.in_place import update_chains, updated_by
from trtmc._tensorrt.network_index import NetworkIndex
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.errors import GraphError, TrtmcError

_PLAIN, _PACKED = 1, 2  # its versions. The second holds a record of the first, compressed.
_MARK = " trtmc:"
_MAX_NAME_BYTES = 4095  # TensorRT's limit


@dataclass(frozen=True)
class Edges:
    carriers: dict[str, Carrier] = field(default_factory=dict)
    # An output, and the input that it updates and that nothing else reads: they share a buffer.
    updates: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, tracked: TrackedNetwork) -> "Edges":
        network, notes = tracked.network, tracked.notes
        index = NetworkIndex(network)
        live = index.live_nodes()
        edges = cls()
        for place, carrier in notes.carriers.items():
            tensor = place.tensor(network)
            for node in live.intersection(index.consumers(tensor)):
                if node.index not in notes.kernel_layers and node.index not in notes.movers:
                    raise GraphError(
                        f"the layer {node.layer.name!r} reads {tensor.name!r}, whose type, "
                        f"{carrier.dtype}, only kernels can read on this TensorRT; give that "
                        "tensor another type"
                    )
            if tensor.is_network_input or tensor.is_network_output:
                edges.carriers[tensor.name] = carrier
        for chain in update_chains(tracked, index):
            edges.updates[chain[-1].tensor(network).name] = updated_by(tracked, chain[0]).name
        return edges

    def added_to(self, engine_name: str, tensor_names: Iterable[str]) -> str:
        name = engine_name.partition(_MARK)[0]
        if not self.carriers and not self.updates:
            return name
        number = {tensor: i for i, tensor in enumerate(sorted(tensor_names))}
        record = {
            "version": _PLAIN,
            "tensors": len(number),
            "types": [[number[each], c.dtype.name, c.row] for each, c in self.carriers.items()],
            "updates": [[number[output], number[each]] for output, each in self.updates.items()],
        }
        text = json.dumps(record, separators=(",", ":"))
        packed = base64.b64encode(zlib.compress(text.encode(), 9)).decode()
        for each in (text, json.dumps({"version": _PACKED, "packed": packed})):
            if len((name + _MARK + each).encode()) <= _MAX_NAME_BYTES:
                return name + _MARK + each
        raise GraphError(
            f"{len(self.carriers) + len(self.updates)} inputs and outputs are updated in place "
            "or have a type that TensorRT lacks; an engine has room for about 800"
        )

    @classmethod
    def read(cls, engine_name: str, tensor_names: Iterable[str]) -> "Edges":
        _, marked, text = engine_name.partition(_MARK)
        if not marked:
            return cls()
        names = sorted(tensor_names)
        try:
            record = json.loads(text)
            if record["version"] == _PACKED:
                record = json.loads(zlib.decompress(base64.b64decode(record["packed"])))
            if (record["version"], record["tensors"]) != (_PLAIN, len(names)):
                raise ValueError
            return cls(
                {names[i]: Carrier(parse_dtype(dtype), row) for i, dtype, row in record["types"]},
                {names[output]: names[source] for output, source in record["updates"]},
            )
        except (ValueError, LookupError, TypeError, RecursionError, zlib.error):
            raise TrtmcError(
                "the engine's record of its types is damaged, or from a newer trtmc; build it again"
            ) from None
