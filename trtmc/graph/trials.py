"""A swap's region on its own: the shapes that it meets, and engines with and without the kernel."""

from collections.abc import Mapping, Sequence
from typing import Any

from trtmc.engine_builder import EngineBuilder
from trtmc.errors import GraphError
from trtmc.graph.cloning import clone_layer
from trtmc.graph.editor import Graph
from trtmc.graph.swaps import SwapRecord
from trtmc.graph.view import NetworkView
from trtmc.kernel import input_names
from trtmc.network_notes import Place
from trtmc.operands import operand_of
from trtmc.profiles import ShapeRange, each_profile_shape

Shapes = dict[str, tuple[int, ...]]  # by the name of the kernel's input


def tensor_arguments(record: SwapRecord) -> dict[str, Place]:
    return {name: each for name, each in record.arguments.items() if isinstance(each, Place)}


def fed_arguments(record: SwapRecord) -> dict[Place, str]:
    """The tensors that are no constants, each under the first name that the kernel has for it."""
    fed: dict[Place, str] = {}
    for name, place in tensor_arguments(record).items():
        if place.layer not in record.wiring:
            fed.setdefault(place, name)
    return fed


def shapes_met(
    network: Any, records: Sequence[SwapRecord], profiles: Sequence[Mapping[str, ShapeRange]]
) -> list[list[Shapes]]:
    """For each swap, its inputs' distinct shapes at each profile's least, usual and greatest."""
    met: list[list[Shapes]] = [[] for _ in records]

    def look() -> None:
        for record, known in zip(records, met, strict=True):
            shapes = {
                name: _static_shape(network, place.tensor(network))
                for name, place in tensor_arguments(record).items()
            }
            known += [] if shapes in known else [shapes]

    for profile in profiles:
        each_profile_shape(network, profile, look)
    return met


def _static_shape(network: Any, tensor: Any) -> tuple[int, ...]:
    found = operand_of(network, tensor, "an input of a kernel").type
    if -1 in found.shape:
        raise GraphError(
            f"verify cannot tell the shape of {tensor.name!r}, {found}, from the shapes of the "
            "network's inputs"
        )
    return found.shape


def build_region(
    view: NetworkView,
    record: SwapRecord,
    shapes: Shapes,
    with_kernel: bool,
    optimization_level: int | None,
) -> memoryview:
    """The engine has an output `output_N` for each of the kernel's that is used."""
    builder = EngineBuilder(backend=view.tensorrt.backend, optimization_level=optimization_level)
    tensors: dict[Place | None, Any] = {None: None}
    for place, name in fed_arguments(record).items():
        original = view.operand(place.tensor(view.network)).type
        tensors[place] = builder.add_input(name, original.dtype, original.shape)
    for index, places in record.wiring.items():
        node = view.nodes[index]
        made = view.type_of(node.outputs[0])
        inputs = [tensors[place] for place in places]
        layer = clone_layer(
            builder.network, view.typed(node), node.kind, inputs, made.dtype if made else None
        )
        for i in range(layer.num_outputs):
            tensors.setdefault(Place(index, i), layer.get_output(i))
    for i, output in enumerate(record.outputs):
        if output is not None:
            builder.add_output(f"output_{i}", tensors[output])
    if with_kernel:
        named = record.arguments | {n: tensors[p] for n, p in tensor_arguments(record).items()}
        Graph(builder.network).replace(
            inputs={name: named.pop(name) for name in input_names(record.kernel, named)},
            outputs=[tensors[place] for place in record.outputs],
            kernel=record.kernel,
            scalars=named,
            cast=record.cast,
        )
    builder.add_profile({name: [shapes[name]] * 3 for name in fed_arguments(record).values()})
    return builder.build()
