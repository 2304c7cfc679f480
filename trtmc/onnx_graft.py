"""Adds a plugin layer to a live network through the ONNX parser, where nothing else can."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtmc.errors import TrtmcError
from trtmc.extras import require
from trtmc.signature.call import TensorType

GRAFT_PREFIX = "trtmc.graft."


def graft_plugin(
    network: Any,
    parser: Any,
    plugin: str,
    fields: Mapping[str, str],
    inputs: Sequence[tuple[Any, TensorType]],
    count: int,
) -> Any:
    """Parses one node with `count` outputs, and wires it to `inputs`. Returns its layer."""
    onnx = require("onnx", extra="rtx")
    first = network.num_layers
    prefix = f"{GRAFT_PREFIX}{first}"
    # The parser cannot see the network's tensors. Constants stand in for them, and end up unused.
    placeholders = [
        onnx.numpy_helper.from_array(
            np.zeros((2,) * len(tensor.shape), tensor.dtype.numpy), f"{prefix}.in{i}"
        )
        for i, (_, tensor) in enumerate(inputs)
    ]
    outputs = [f"{prefix}.out{i}" for i in range(count)]
    node = onnx.helper.make_node(
        plugin, [each.name for each in placeholders], outputs, name=prefix, **fields
    )
    graph = onnx.helper.make_graph([node], prefix, [], [], placeholders)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)])
    name = network.name
    if not (parser.load_model_proto(model.SerializeToString()) and parser.parse_model_proto()):
        causes = "; ".join(parser.get_error(i).desc() for i in range(parser.num_errors))
        raise TrtmcError(f"TensorRT's ONNX parser could not add the plugin: {causes}")
    network.name = name
    added = (network.get_layer(i) for i in range(first, network.num_layers))
    layer = next(each for each in added if each.type.name.startswith("PLUGIN"))
    for i, (tensor, _) in enumerate(inputs):
        layer.set_input(i, tensor)
    return layer
