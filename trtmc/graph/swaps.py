"""One replacement: planned without touching the network, then made."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._base.dtypes import PRECISIONS, DType, parse_dtype
from trtmc._signature.call import Call, TensorType
from trtmc._tensorrt.kernel_layer import (
    add_calls,
    cast_operand,
    check_call,
    check_cast,
    output_carrier,
)
from trtmc._tensorrt.network_index import Node, network_outputs
from trtmc._tensorrt.operands import CAST_BY_VALUE, Operand
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.byok.kernel import Kernel, call_of, input_names, named_arguments, signature_of
from trtmc.errors import GraphError, SignatureError
from trtmc.graph.regions import region_between, replaced_layers
from trtmc.graph.swap_log import SwapRecord
from trtmc.graph.view import NetworkView


@dataclass(frozen=True)
class Swap:
    """A kernel that has taken the place of some layers.

    Attributes:
        kernel: The kernel.
        layer: The name of its layer.
        replaced: The names of the layers that it stands for.
        casts: Those that were inserted, such as `"x: float32 -> float16"`.
        outputs: The tensors that now stand for the region's outputs.
    """

    kernel: Kernel
    layer: str
    replaced: list[str]
    casts: list[str]
    outputs: list[Any]

    def __str__(self) -> str:
        casts = f" (casts {', '.join(self.casts)})" if self.casts else ""
        return f"{self.layer} replaces {', '.join(self.replaced)}{casts}"


@dataclass(frozen=True)
class Plan:
    kernel: Kernel
    arguments: dict[str, Any]  # with an Operand for each tensor
    call: Call
    region: list[Node]
    outputs: list[Operand | None]
    cast: bool
    instead_of: Sequence[Any] = ()


def _wanted_types(kernel: Kernel, named: Mapping[str, Any]) -> dict[str, DType]:
    """Returns the type that a kernel wants for each input.

    A type variable takes the first of its inputs' types that it can.
    """
    signature = signature_of(kernel)
    present = [spec for spec in signature.inputs if named[spec.name] is not None]
    wanted = {}
    for spec in present:
        if isinstance(spec.dtype, DType):
            wanted[spec.name] = spec.dtype
        elif named.get(spec.dtype) is not None:
            wanted[spec.name] = parse_dtype(named[spec.dtype])
        else:
            given = [named[each.name].type.dtype for each in present if each.dtype == spec.dtype]
            allowed = dict(signature.type_choices).get(spec.dtype, given)
            wanted[spec.name] = next((each for each in given if each in allowed), allowed[0])
    return wanted


def _may_cast(source: DType, target: DType, cast: bool, cast_floats: bool) -> bool:
    return cast or (cast_floats and source in PRECISIONS and target in PRECISIONS)


def bound_call(kernel: Kernel, named: Mapping[str, Any], cast: bool, cast_floats: bool) -> Call:
    """Returns the call after any casts: all with `cast`, those among floats with `cast_floats`."""
    wanted = _wanted_types(kernel, named)
    converted = {name: TensorType(dtype, named[name].type.shape) for name, dtype in wanted.items()}
    call = call_of(kernel, {**named, **converted})
    if not cast:
        allowed = {
            name: each
            for name, each in converted.items()
            if _may_cast(named[name].type.dtype, each.dtype, cast, cast_floats)
        }
        try:
            call_of(kernel, {**named, **allowed})
        except SignatureError as error:
            raise SignatureError(f"{error}; to insert casts, pass cast=True or --cast") from None
    return call


def check_outputs(
    name: str, call: Call, olds: Sequence[Operand | None], cast: bool, cast_floats: bool
) -> None:
    """Refuses a kernel whose outputs cannot stand for the old tensors."""
    made = call.outputs
    if len(olds) != len(made) or not any(olds):
        raise GraphError(
            f"{name} has the outputs {', '.join(each.name for each in made)}; name a tensor for "
            "each, or None for one that is not needed"
        )
    for own, old in zip(made, olds, strict=True):
        if old is None:
            continue
        mismatch = f"{name}: its output {own.name!r} is {own.type}, but {old.value.name!r} is"
        pairs = zip(own.type.shape, old.type.shape, strict=False)
        if len(own.dims) != len(old.type.shape) or any(
            a != b and -1 not in (a, b) for a, b in pairs
        ):
            raise GraphError(f"{mismatch} {old.type}")
        if own.dtype != old.type.dtype and not _may_cast(
            own.dtype, old.type.dtype, cast, cast_floats
        ):
            raise GraphError(f"{mismatch} {old.type}; to insert casts, pass cast=True or --cast")


def _tensors(operands: Any) -> list[Any]:
    values = (each.value for each in operands if isinstance(each, Operand))
    return [each for each in values if not isinstance(each, np.ndarray)]


def inputs_by_name(kernel: Kernel, inputs: Sequence[Any] | Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    names = [spec.name for spec in signature_of(kernel).inputs]
    if len(inputs) > len(names):
        raise GraphError(f"{kernel.name} takes {', '.join(names)}, not {len(inputs)} inputs")
    return dict(zip(names, inputs, strict=False))


def plan_swap(
    view: NetworkView,
    kernel: Kernel,
    inputs: Sequence[Any] | Mapping[str, Any],
    outputs: Sequence[Any],
    scalars: Mapping[str, Any],
    cast: bool,
    shared: bool,
    instead_of: Sequence[Any] = (),
) -> Plan:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must come from trtmc.load_kernel, and not be {kernel!r}")
    if not isinstance(inputs, Sequence | Mapping) or not isinstance(outputs, Sequence):
        raise TypeError("inputs and outputs must be lists of tensors")
    named = named_arguments(kernel, (), {**inputs_by_name(kernel, inputs), **scalars})
    for name in input_names(kernel, named):
        named[name] = view.operand(named[name], f"{kernel.name}: {name!r}")
    old = [None if each is None else view.operand(each, "an output") for each in outputs]
    if not isinstance(instead_of, Sequence):
        raise TypeError("instead_of must be a list of tensors")
    starts = _tensors(view.operand(view.current(each), "instead_of") for each in instead_of)
    sources, results = _tensors(named.values()) + starts, _tensors(old)
    if len(set(map(id, results))) < sum(each is not None for each in old):
        raise GraphError("each output must be a different tensor of the network")
    for tensor in (*sources, *results):
        if view.place_of(tensor) is None:
            raise GraphError(f"{tensor.name!r} belongs to another network")
    # trtmc chose the types of a converted model, so the user is not asked about them.
    cast_floats = view.notes.fp32_layers is not None
    call = bound_call(kernel, named, cast, cast_floats)
    region = region_between(view, sources, results, shared)
    plan = Plan(kernel, named, call, region, old, cast or cast_floats, starts)
    check_outputs(kernel.name, call, old, cast, cast_floats)
    operands = [check_cast(view.tracked, named[each.name], each.dtype) for each in call.inputs]
    check_call(view.tracked, kernel.name, call, operands)
    for own, each in zip(call.outputs, old, strict=True):
        if each is None:
            continue
        carrier = output_carrier(view.tracked, own, operands)
        check_cast(view.tracked, Operand(None, own.type, carrier), each.type.dtype)
        if carrier != each.carrier and (each.carrier or own.dtype not in CAST_BY_VALUE):
            raise GraphError(
                f"{view.tensorrt} cannot take {each.value.name!r}, of {own.dtype}, from a plugin; "
                "let the region end at a tensor of another type"
            )
    return plan


def _converted(
    tracked: TrackedNetwork,
    casts: list[str],
    name: str,
    operand: Operand,
    dtype: DType,
    native: bool = False,
) -> Operand:
    if operand.type.dtype != dtype:
        casts.append(f"{name}: {operand.type.dtype} -> {dtype}")
    elif not (native and operand.carrier):
        return operand
    return cast_operand(tracked, operand, dtype)


def make_swaps(view: NetworkView, plans: Sequence[Plan]) -> list[Swap]:
    """Makes planned swaps.

    The plans have one kernel. Its layers read the old tensors, and are rewired like others.
    """
    tracked, kernel = view.tracked, plans[0].kernel
    casts: list[list[str]] = [[] for _ in plans]
    uses = [
        (
            plan.call,
            [
                _converted(tracked, log, x.name, plan.arguments[x.name], x.dtype)
                for x in plan.call.inputs
            ],
        )
        for plan, log in zip(plans, casts, strict=True)
    ]
    swaps, changes = [], []
    for plan, log, (index, made) in zip(
        plans, casts, add_calls(tracked, kernel.name, uses), strict=True
    ):
        pairs = [
            (old, _converted(tracked, log, own.name, new, old.type.dtype, not old.carrier).value)
            for own, new, old in zip(plan.call.outputs, made, plan.outputs, strict=True)
            if old is not None
        ]
        record = record_of(view, plan, index)
        view.swap_log.add(record)
        view.replaced.update(view.nodes[each] for each in record.replaced)
        names = [view.nodes[each].layer.name for each in record.replaced]
        swaps.append(
            Swap(kernel, view.network.get_layer(index).name, names, log, [new for _, new in pairs])
        )
        changes += [(old, new, set(plan.region)) for old, new in pairs]
    view.catch_up()
    for old, new, region in changes:
        redirect(view, old, new, region)
    return swaps


def redirect(view: NetworkView, old: Operand, new: Any, region: Collection[Node]) -> None:
    """Lets everything outside a region read a new tensor in place of an old one."""
    view.remember(dataclasses.replace(old, value=new))
    view.successors[id(old.value)] = new
    if place := view.place_of(new):
        view.swap_log.add_successor(old.value.name, place)
    for node in view.consumers(old.value):
        if node not in region:
            view.rewire(node, old.value, new)
    if old.value.is_network_output:
        _take_over_output(view, old.value, new)


def record_of(view: NetworkView, plan: Plan, layer: int) -> SwapRecord:
    def place(value: Any) -> Any:
        return value if value is None or isinstance(value, np.ndarray) else view.place_of(value)

    inputs = [*_tensors(plan.arguments.values()), *plan.instead_of]
    read = [*inputs, *(each for node in plan.region for each in node.inputs)]
    nodes = view.upstream(filter(view.is_constant, read)).union(plan.region)
    return SwapRecord(
        plan.kernel,
        layer,
        [node.index for node in replaced_layers(view, plan.region, inputs, _tensors(plan.outputs))],
        {
            name: place(a.value) if isinstance(a, Operand) else a
            for name, a in plan.arguments.items()
        },
        {each.name: each.dtype for each in plan.call.inputs},
        [place(each.value) if each else None for each in plan.outputs],
        {node.index: list(map(place, node.inputs)) for node in view.in_order(nodes)},
        plan.cast,
        has_reference=not plan.instead_of,
    )


def _take_over_output(view: NetworkView, old: Any, new: Any) -> None:
    """Makes a new tensor a network's output, in place of an old one, with its name and place."""
    network = view.network
    outputs = network_outputs(network)
    later = outputs[next(i for i, each in enumerate(outputs) if each is old) :]
    types = [None if (operand := view.operand(each)).carrier else operand.type for each in later]
    for tensor in later:
        network.unmark_output(tensor)
    name, old.name = old.name, f"{new.name}/replaced"
    new.name = name
    for tensor, type_ in zip([new, *later[1:]], types, strict=True):
        network.mark_output(tensor)
        if type_:
            view.tensorrt.set_output_type(network, tensor, type_.dtype)
