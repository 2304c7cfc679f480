"""Verifies and times a swap without making it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trtmc._base.samples import MakeInput
from trtmc._check.checker import checked_tolerance
from trtmc._tensorrt.profiles import ShapeRange
from trtmc.autotune import Tuner
from trtmc.byok.kernel import Kernel
from trtmc.errors import GraphError, SignatureError, TrtmcError
from trtmc.graph.remembered import RememberedTrials
from trtmc.graph.swap_log import SwapRecord
from trtmc.graph.swaps import plan_swap, record_of
from trtmc.graph.trials import Shapes, call_at, shapes_met
from trtmc.graph.verification import Trial, Verification, identity_of
from trtmc.graph.view import NetworkView


@dataclass(frozen=True)
class Proposal:
    """A swap for `Graph.measure` to try. Its fields are the arguments of `Graph.replace`.

    Attributes:
        kernel: From `trtmc.load_kernel`.
        inputs: The kernel's inputs, in order or by name.
        outputs: The tensors that its outputs would replace.
        scalars: Its scalar arguments, by name.
    """

    kernel: Kernel
    inputs: Sequence[Any] | Mapping[str, Any]
    outputs: Sequence[Any]
    scalars: Mapping[str, Any] = field(default_factory=dict)


def _planned(view: NetworkView, proposal: Proposal) -> SwapRecord | None:
    try:
        inputs = view.current(proposal.inputs)
        plan = plan_swap(
            view, proposal.kernel, inputs, proposal.outputs, proposal.scalars, False, True
        )
    except (SignatureError, GraphError):
        return None
    return record_of(view, plan, plan.region[-1].index)


def _fits(record: SwapRecord, points: Sequence[Shapes]) -> bool:
    try:
        return all(call_at(record, shapes) for shapes in points)
    except SignatureError:
        return False


def _fitting(
    view: NetworkView,
    proposals: Sequence[Proposal],
    profiles: Sequence[Mapping[str, ShapeRange]] | None,
) -> Iterator[tuple[SwapRecord, list[Shapes]] | None]:
    """Yields each proposal's swap with the shapes that it meets, or None if it does not fit."""
    view.read_types()
    records = [_planned(view, each) for each in proposals]
    planned = [each for each in records if each]
    profiles = profiles or view.notes.profiles or [{}]
    met = iter(shapes_met(view.tracked, planned, profiles) if planned else ())
    for record in records:
        yield (record, points) if record and _fits(record, points := next(met)) else None


def check_fits(view: NetworkView, proposals: Sequence[Proposal]) -> list[bool]:
    return [each is not None for each in _fitting(view, proposals, None)]


def measure_proposals(
    view: NetworkView,
    proposals: Sequence[Proposal],
    profiles: Sequence[Mapping[str, ShapeRange]] | None,
    tolerance: float | None,
    make_input: MakeInput | None,
    optimization_level: int | None,
    tuner: Tuner | None,
) -> list[Verification | None]:
    checked_tolerance(tolerance)
    # A caller's own inputs cannot be told from other ones, so their trials are not remembered.
    keeper = None if make_input else tuner
    remembered = RememberedTrials(view.tensorrt, keeper, tolerance, optimization_level)
    known: dict[str, Verification] = {}
    results: list[Verification | None] = []
    for fitting in _fitting(view, proposals, profiles):
        if fitting is None:
            results.append(None)
            continue
        record, points = fitting
        identity = [identity_of(view, record, shapes) for shapes in points]
        if (key := remembered.key([record.kernel], identity)) not in known:
            known[key] = Verification(record.kernel.name, [], remembered.get(key) or [])
            if not known[key].measurements:
                view.tensorrt.require_gpu()
                trial = Trial(view, record, make_input, tolerance)
                try:
                    known[key].measurements.extend(
                        trial.run_over_range(points, optimization_level, tuner)
                    )
                except TrtmcError as error:
                    known[key] = Verification(record.kernel.name, [], [], str(error))
                remembered.add(key, known[key])
        known[key].layers.append(view.nodes[record.layer].layer.name)
        results.append(known[key])
    return results
