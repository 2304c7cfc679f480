"""The types and shapes that ONNX can infer."""

import math
from collections.abc import Iterator

import onnx

from trtmc.errors import CheckpointError

# Only a small initializer can be a shape. Leaving the others out keeps the model below 2 GB.
_SMALL = 1024


def infer_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto.Tensor]:
    graph = model.graph
    large = [each for each in graph.initializer if math.prod(each.dims) > _SMALL]
    small = [each for each in graph.initializer if math.prod(each.dims) <= _SMALL]
    weights = {
        each.name: onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        for each in graph.initializer
    }
    inputs = [each for each in graph.input if each.name not in weights]
    inputs += [weights[each.name] for each in large]
    skeleton = onnx.helper.make_model(
        onnx.helper.make_graph(graph.node, "", inputs, graph.output, small, None, graph.value_info),
        opset_imports=model.opset_import,
        functions=model.functions,
    )
    try:
        inferred = onnx.shape_inference.infer_shapes(skeleton, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise CheckpointError(f"the ONNX model is not valid: {error}") from None
    found = (*inferred.value_info, *inferred.output, *inputs, *weights.values())
    return {each.name: each.type.tensor_type for each in found if each.type.tensor_type.elem_type}


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Those in the bodies of loops and branches too."""
    for node in graph.node:
        yield node
        for body in bodies(node):
            yield from all_nodes(body)


def bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH]


def set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    copy = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(copy.node)
