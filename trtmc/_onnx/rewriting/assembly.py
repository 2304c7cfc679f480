"""Joins the new nodes with all that is still needed of a model, which otherwise stays as it was.

Patterns are found in a working copy, whose functions are inlined and whose composite operators are
expanded. A node of the original gives way to those parts only if a kernel has changed one of them.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import onnx
from onnx import NodeProto, helper

from trtmc._onnx.dataflow import all_graphs, bodies, name_of, set_nodes
from trtmc._onnx.rewriting.kernel_nodes import DOMAIN, KernelNodes
from trtmc.errors import GraphError

_Writers = Mapping[str, NodeProto]


def _reads(node: NodeProto) -> list[str]:
    """Returns what a node reads, in its loops and branches too."""
    inner = [each for body in bodies(node) for each in all_graphs(body)]
    names = [*node.input, *(name for graph in inner for each in graph.node for name in each.input)]
    return [name for name in (*names, *(y.name for graph in inner for y in graph.output)) if name]


def _writers(nodes: Iterable[NodeProto]) -> dict[str, NodeProto]:
    return {name: node for node in nodes for name in node.output if name}


def _upstream(
    nodes: Sequence[NodeProto], writers: _Writers, stop: Collection[str] = ()
) -> Iterator[NodeProto]:
    """Yields the nodes in their order, each after those that it comes from."""
    seen: set[int] = set()
    pending = [(node, False) for node in reversed(nodes)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            sources = [writers[n] for n in _reads(node) if n in writers and n not in stop]
            pending += [(node, True), *((each, False) for each in reversed(sources))]


def _old_nodes(
    original: onnx.GraphProto, working: onnx.GraphProto, new: Sequence[NodeProto]
) -> list[NodeProto]:
    outer, parts_by_value = _writers(original.node), _writers(working.node)
    changed = {name for node in new for name in node.output}
    changed |= {name for node in new for name in node.input if name not in outer}
    nodes: list[NodeProto] = []
    for node in original.node:
        last = [parts_by_value[name] for name in node.output if name in parts_by_value]
        parts = list(_upstream(last, parts_by_value, outer))
        is_composite = len(parts) != 1 or parts[0].op_type != node.op_type
        is_touched = any(name in changed for part in parts for name in part.output)
        nodes += parts if is_composite and is_touched else [node]
    return nodes


def _yield_values(nodes: Sequence[NodeProto], unused_name: str) -> None:
    """Leaves each value to its last writer. An earlier one may be needed for its other outputs."""
    written: set[str] = set()
    for number, node in enumerate(reversed(nodes)):
        for i, name in enumerate(node.output):
            if name in written:
                node.output[i] = f"{unused_name}/{number}:{i}"
        written.update(filter(None, node.output))


def _avoid_inner_bytes(nodes: Iterable[NodeProto], as_floats: Mapping[str, str]) -> None:
    """TensorRT has uint8 only at an engine's edges."""
    for node in nodes:
        for name in filter(as_floats.__contains__, _reads(node)):
            if node.op_type != "Cast":
                raise GraphError(
                    f"the node {name_of(node)!r} reads {name!r}, but only a kernel or a Cast can "
                    "read a kernel's uint8; let the kernel write int32 or a float"
                )
            node.input[0] = as_floats[name]


def _keep_only(entries: Any, is_kept: Callable[[str], bool]) -> None:
    for i in reversed(range(len(entries))):
        if not is_kept(entries[i].name):
            del entries[i]


def assemble(
    model: onnx.ModelProto,
    working: onnx.ModelProto,
    new: Sequence[NodeProto],
    kernels: KernelNodes,
    unused_name: str,
) -> None:
    """Changes `model`, the original, in place."""
    graph = model.graph
    edges = {each.name for each in (*graph.input, *graph.output)}
    read_before = {name for node in graph.node for name in _reads(node)}
    # What nothing read before is the author's, and stays.
    ends = [n for node in graph.node if read_before.isdisjoint(node.output) for n in node.output]
    nodes = [*_old_nodes(graph, working.graph, new), *new]
    _yield_values(nodes, unused_name)
    writers = _writers(nodes)
    roots = [writers[name] for name in (*ends, *edges) if name in writers]
    live = {id(node) for node in _upstream(roots, writers)}
    _avoid_inner_bytes((node for node in nodes if id(node) in live), kernels.as_floats)
    live = {id(node) for node in _upstream(roots, writers)}
    set_nodes(graph, list(_upstream([node for node in nodes if id(node) in live], writers)))

    read = {name for node in graph.node for name in _reads(node)} | edges
    written = _writers(graph.node).keys()
    _keep_only(graph.initializer, lambda name: name in read or name not in read_before)
    weights = {each.name for each in graph.initializer}
    _keep_only(
        graph.value_info, lambda n: n in weights or (n in written and n not in kernels.types)
    )
    inner = (each for each in kernels.types.items() if each[0] in written and each[0] not in edges)
    graph.value_info.extend(helper.make_value_info(*each) for each in inner)
    for own, changed in zip(graph.output, working.graph.output, strict=True):
        own.type.CopyFrom(changed.type)  # it follows its kernel
    domains = {each.domain for each in model.opset_import}
    imports = [*working.opset_import, helper.make_opsetid(DOMAIN, 1)]
    model.opset_import.extend({x.domain: x for x in imports if x.domain not in domains}.values())
