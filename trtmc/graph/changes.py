"""Times a network with and without a change of many swaps, without keeping the change.

A swap's own trial misses what it does to its neighbours: a fusion that TensorRT loses, or a launch
that overlaps the one before.
"""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._base.dtypes import DType
from trtmc._base.samples import given_values, random_values
from trtmc._cuda import device
from trtmc._cuda.timing import gpu_microseconds
from trtmc._tensorrt.execution import Context, LoadedEngine
from trtmc._tensorrt.finalize import finalize_network
from trtmc._tensorrt.network_index import network_inputs, network_outputs
from trtmc._tensorrt.profiles import tensorrt_profile
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.autotune import Tuner
from trtmc.errors import GraphError, TrtmcError, VerificationError
from trtmc.graph.first_blocks import end_at, ends_of_first_blocks, kind_of
from trtmc.graph.remembered import RememberedTrials
from trtmc.graph.swap_log import SwapLog
from trtmc.graph.trials import Shapes
from trtmc.graph.undoing import undone_after
from trtmc.graph.verification import Measurement, Verification, run_once
from trtmc.graph.view import NetworkView

Change = Callable[[Any], object]  # it is given the network


@dataclass(frozen=True)
class _Built:
    """A plan of the first blocks, and its outputs that are compared."""

    plan: memoryview
    compared: list[str]


def _points(tracked: TrackedNetwork) -> list[Shapes]:
    """Returns the distinct ones of the min, opt and max shapes of the dynamic inputs."""
    if any(each.is_shape_tensor for each in network_inputs(tracked.network)):
        raise GraphError("a change cannot be timed where an input's values are a shape")
    if not tracked.notes.profiles:
        raise GraphError("a change is timed at a profile's shapes; call add_profile first")
    points = [
        {name: tuple(shapes[i]) for name, shapes in profile.items()}
        for profile in tracked.notes.profiles
        for i in range(3)
    ]
    return [each for i, each in enumerate(points) if each not in points[:i]]


def _structure(view: NetworkView) -> str:
    """Returns all that a network's speed depends on, which its names and weights do not."""
    live = view.in_order(view.live_nodes())
    number = {node: i for i, node in enumerate(live)}
    layers = [
        (
            view.notes.kernel_layers.get(node.index, node.kind),
            [number.get(view.producer(each)) for each in node.inputs],  # type: ignore[arg-type]
            list(map(view.type_of, node.outputs)),
            node.index in (view.notes.fp32_layers or ()),
        )
        for node in live
    ]
    return repr((layers, view.notes.profiles))


class BlockTrial:
    """Builds and compares a network's first blocks."""

    def __init__(
        self, tracked: TrackedNetwork, tolerance: float, level: int | None, tuner: Tuner | None
    ) -> None:
        self._tracked, self._tolerance, self._level, self._tuner = tracked, tolerance, level, tuner
        self._points = _points(tracked)
        self.ends: list[tuple[str, Any]] = []  # with none, it takes the whole network

    def build(self) -> _Built:
        """Builds the network as it is. The caller undoes what that does to it."""
        tracked, tensorrt = self._tracked, self._tracked.tensorrt
        compared = [each.name for each in network_outputs(tracked.network)]
        if self.ends:
            compared = end_at(NetworkView(tracked), self.ends)
        config = tensorrt.create_config()
        if self._level is not None:
            config.builder_optimization_level = self._level
        for profile in tracked.notes.profiles:
            config.add_optimization_profile(tensorrt_profile(tracked, tensorrt.builder, profile))
        for step in tracked.notes.last_steps:
            step(tracked)
        finalize_network(tracked, config, self._tuner)
        with tensorrt.hiding_warnings():  # of the inputs that only later blocks read
            return _Built(tensorrt.build_plan(tracked.network, config), compared)

    def compare(self, plain: _Built, changed: _Built) -> list[Measurement]:
        engines = [LoadedEngine(self._tracked.tensorrt, each.plan) for each in (plain, changed)]
        return [self._compare_at(point, engines, plain, changed) for point in self._points]

    def _values(self, name: str, dtype: DType, shape: tuple[int, ...]) -> np.ndarray:
        """Integers are ones, which suit a token, an index and a mask."""
        if (given := given_values(self._tracked.notes.make_input, name, shape, dtype)) is not None:
            return given
        if not dtype.is_float:
            return np.ones(shape, dtype.numpy)
        return random_values(np.random.default_rng(0), dtype, shape, 0, False)

    def _compare_at(
        self, point: Shapes, engines: Sequence[LoadedEngine], *built: _Built
    ) -> Measurement:
        inputs = engines[0].inputs
        shapes = {name: point.get(name, own.shape) for name, own in inputs.items()}
        values = {name: self._values(name, own.dtype, shapes[name]) for name, own in inputs.items()}
        contexts, results = [], []
        for engine, own in zip(engines, built, strict=True):
            contexts.append(Context(engine, engine.profile_for(values)))
            outputs = run_once(engine, contexts[-1], values)
            results.append([outputs[name] for name in own.compared])
        error = max(map(_relative_error, *results))
        if not error <= self._tolerance:
            raise VerificationError(
                f"its result is off by {error:.1e}, and the tolerance is {self._tolerance:.1e}"
            )
        times = gpu_microseconds(device.graphed_alike([each.execute for each in contexts]))
        return Measurement(shapes, error, *times)


def _relative_error(expected: np.ndarray, found: np.ndarray) -> float:
    """Returns the norm of the difference over that of `expected`, wherever that is finite."""
    if found.shape != expected.shape:
        return np.inf
    expected, found = expected.astype(np.float64), found.astype(np.float64)
    known = np.isfinite(expected)
    difference = np.linalg.norm(found[known] - expected[known])
    error = difference and difference / max(np.linalg.norm(expected[known]), np.finfo("f").tiny)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def measure_changes(
    tracked: TrackedNetwork,
    changes: Sequence[Change],
    tolerance: float,
    level: int | None,
    tuner: Tuner | None,
) -> list[Verification | None]:
    trial, log = BlockTrial(tracked, tolerance, level, tuner), tracked.notes.section(SwapLog)
    remembered = RememberedTrials(tracked.tensorrt, tuner, tolerance, level)
    plain = NetworkView(tracked)
    structure, old_records = _structure(plain), len(log.records)
    names = {id(tensor): tensor.name for node in plain.nodes for tensor in node.outputs}
    keys: list[str | None] = []
    known: dict[str, Verification] = {}
    built: dict[str, _Built] = {}
    for change in changes:
        with undone_after(tracked):
            change(tracked.network)
            if not (records := log.records[old_records:]):
                keys.append(None)
                continue
            view = NetworkView(tracked)
            if not known:
                ends = ends_of_first_blocks(plain, view, records)
                trial.ends = [(names[id(each)], each) for each in ends]
            kernels = {each.kernel.name: each.kernel for each in records}
            kinds = sorted(collections.Counter(kind_of(view, each) for each in records).items())
            cut = [view.place_of(tensor) for _, tensor in trial.ends]
            case = structure, cut, kinds, _structure(view)
            keys.append(key := remembered.key(kernels.values(), case))
            if key in known:
                continue
            nodes = (view.nodes[each.layer] for each in records)
            layers = [each.name for each in nodes if each not in view.replaced]
            known[key] = Verification(", ".join(kernels), layers, remembered.get(key) or [])
            if not known[key].measurements:
                tracked.tensorrt.require_gpu()
                try:
                    built[key] = trial.build()
                except TrtmcError as error:
                    known[key] = dataclasses.replace(known[key], failure=str(error))
    if built:
        with undone_after(tracked):
            built_plain = trial.build()
    for key, changed in built.items():
        try:
            known[key].measurements.extend(trial.compare(built_plain, changed))
        except TrtmcError as error:
            known[key] = dataclasses.replace(known[key], failure=str(error))
        remembered.add(key, known[key])
    return [known[key] if key else None for key in keys]
