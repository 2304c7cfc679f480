"""Shows that each kernel computes what the layers that it replaced did."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._base.dtypes import DType
from trtmc._base.samples import (
    MakeInput,
    default_tolerance,
    given_values,
    index_limit,
    random_values,
)
from trtmc._check.checker import check_call, checked_tolerance
from trtmc._check.values import compare
from trtmc._cuda import device
from trtmc._cuda.device import DeviceArray
from trtmc._cuda.timing import gpu_microseconds
from trtmc._tensorrt.execution import Context, LoadedEngine
from trtmc._tensorrt.network_index import Node
from trtmc._tensorrt.network_notes import Place
from trtmc._tensorrt.profiles import ShapeRange
from trtmc._tensorrt.tracked_network import TrackedNetwork, track
from trtmc.autotune import Tuner
from trtmc.byok.kernel import SearchedCall
from trtmc.errors import GraphError, VerificationError
from trtmc.graph.algebra import Algebra
from trtmc.graph.swap_log import SwapRecord
from trtmc.graph.trials import (
    Shapes,
    build_region,
    call_at,
    fed_arguments,
    shapes_met,
    tensor_arguments,
)
from trtmc.graph.view import NetworkView


@dataclass(frozen=True)
class Measurement:
    """A kernel beside the layers that it replaces, at one set of shapes.

    A kernel that is bound to a custom operator has no such layers, and so no times. It has an
    error if it has a reference.

    Attributes:
        shapes: Each input's, by the kernel's name for it.
        error: The largest difference, over the expected value's size plus the output's root mean
            square.
        layers_us: The time of the layers, in microseconds.
        kernel_us: That of the kernel.
    """

    shapes: dict[str, tuple[int, ...]]
    error: float | None
    layers_us: float | None
    kernel_us: float | None


@dataclass(frozen=True)
class Verification:
    """The result of checking a swap, and all those that differ from it only in weights and place.

    Attributes:
        kernel: The kernel's name.
        layers: The names of the layers that this stands for.
        measurements: One for each distinct set of shapes.
        failure: What is wrong with the kernel. Only `Graph.measure` gives one; `verify` raises it.
    """

    kernel: str
    layers: list[str]
    measurements: list[Measurement]
    failure: str | None = None

    def __str__(self) -> str:
        if self.failure:
            return f"{self.kernel} is not verified: {self.failure}"
        lines = [f"{self.kernel} is verified, in {len(self.layers)} of its layers"]
        for each in self.measurements:
            result = "its use of memory is sound"
            if each.error is not None and each.layers_us is None:
                result = f"error {each.error:.1e}, against its reference"
            elif each.error is not None:
                times = f"{each.kernel_us:.1f} us, against {each.layers_us:.1f} us without it"
                result = f"error {each.error:.1e}; {times}"
            lines.append(f"  {_describe(each.shapes)}: {result}")
        return "\n".join(lines)


def _describe(shapes: Shapes) -> str:
    return ", ".join(f"{name}{list(shape)}" for name, shape in shapes.items())


class Trial:
    """One distinct swap."""

    def __init__(
        self,
        view: NetworkView,
        record: SwapRecord,
        make_input: MakeInput | None,
        tolerance: float | None,
    ) -> None:
        self.view, self.record = view, record
        self.make_input, self.tolerance = make_input, tolerance
        self.rng = np.random.default_rng(0)

    def values(self, name: str, dtype: DType, shapes: Shapes, positive: bool = False) -> np.ndarray:
        makers = self.make_input, self.record.make_input, self.view.notes.make_input
        for make in makers:
            if (given := given_values(make, name, shapes[name], dtype)) is not None:
                return given
        limit = index_limit(name, dtype, shapes)
        return random_values(self.rng, dtype, shapes[name], limit, positive)

    def check_alone(self, shapes: Shapes) -> float | None:
        """Checks the kernel's use of memory. Returns its error, if it has a reference."""
        record = self.record
        values = {
            name: self.values(name, dtype, shapes)
            if name in shapes
            else record.arguments[name].astype(dtype.numpy)
            for name, dtype in record.types.items()
        }
        kernel, named = record.kernel, record.arguments | values
        reference = None if record.has_reference else kernel.reference
        return check_call(kernel, call_at(record, shapes), named, reference, self.tolerance)[1]

    def _engine(self, points: Sequence[Shapes], swapped: bool, *settings: Any) -> LoadedEngine:
        plan = build_region(self.view, self.record, points, swapped, *settings)
        return LoadedEngine(self.view.tensorrt, plan)

    def compare(
        self, engines: Sequence[LoadedEngine], graphed: bool, shapes: Shapes
    ) -> Measurement:
        """Checks and times two engines, of which the second has the kernel."""
        contexts = [Context(each, 0) for each in engines]
        for positive in (False, True):  # the second, for a region with a root or a logarithm
            values = {
                name: self.values(name, each.dtype, shapes, positive)
                for name, each in engines[0].inputs.items()
            }
            expected = run_once(engines[0], contexts[0], values)
            if not any(np.isnan(each).any() for each in expected.values()):
                break
        found = run_once(engines[1], contexts[1], values)
        call = call_at(self.record, shapes)
        error = 0.0
        for i, own in enumerate(call.outputs):
            if (name := f"output_{i}") in expected:
                dtypes = (own.dtype, engines[0].outputs[name].dtype)
                error = max(error, self._error(own.name, found[name], expected[name], dtypes))
        runs = [each.execute for each in contexts]
        times = gpu_microseconds(device.graphed_alike(runs) if graphed else runs)
        return Measurement(shapes, error, *times)

    def _error(
        self, name: str, found: np.ndarray, expected: np.ndarray, dtypes: Sequence[DType]
    ) -> float:
        tolerance = self.tolerance
        if tolerance is None and dtypes[-1].is_float:
            tolerance = default_tolerance([*dtypes, *self.record.types.values()])
        return compare(name, found, expected, tolerance, "the layers give")

    def _at(self, shapes: Shapes, check: Callable[[Shapes], Any]) -> Any:
        try:
            return check(shapes)
        except VerificationError as error:
            layer = self.view.nodes[self.record.layer].layer.name
            raise VerificationError(f"{layer} is faulty at {_describe(shapes)}: {error}") from None

    def _check_alone_first(self, met: Sequence[Shapes]) -> list[float | None]:
        """Checks the kernel alone, since in an engine a stray write could land anywhere."""
        return [self._at(shapes, self.check_alone) for shapes in met]

    def run(self, met: Sequence[Shapes], level: int | None) -> list[Measurement]:
        """Checks and times the swap, with engines of their own for each shape."""
        errors = self._check_alone_first(met)
        if not self.record.has_reference:
            return [Measurement(*each, None, None) for each in zip(met, errors, strict=True)]
        built = (([self._engine([s], swapped, level) for swapped in (False, True)], s) for s in met)
        return [self._at(s, functools.partial(self.compare, own, False)) for own, s in built]

    def run_over_range(
        self, met: Sequence[Shapes], level: int | None, tuner: Tuner | None
    ) -> list[Measurement]:
        """Checks and times the swap as it will run: in CUDA graphs, one engine for all shapes."""
        self._check_alone_first(met)
        # A kernel alone gives the builder nothing to optimize.
        engines = self._engine(met, False, level), self._engine(met, True, 0, tuner)
        return [self._at(shapes, functools.partial(self.compare, engines, True)) for shapes in met]


def run_once(
    engine: LoadedEngine, context: Context, values: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Binds new arrays to a context, which can then be run again, and returns its outputs."""
    arrays = {name: DeviceArray.from_numpy(each) for name, each in values.items()}
    for name, array in arrays.items():
        context.bind(name, array)
    outputs = {}
    for name in engine.outputs:
        if -1 in (known := context.output_type(name)).shape:
            continue  # its size depends on the data
        updated = arrays.get(engine.updates.get(name, ""))
        outputs[name] = updated or DeviceArray.empty(known.shape, known.dtype)
        context.bind(name, outputs[name])
    stream = device.Stream()
    outputs |= context.execute(stream.handle)
    stream.synchronize()
    return {name: each.numpy() for name, each in outputs.items()}


def _operation(view: NetworkView, node: Node) -> tuple[Any, ...]:
    layer = view.typed(node)
    numbers = [Algebra(view).number(each) for each in node.inputs]
    return (
        node.kind,
        layer.type,
        getattr(layer, "op", None),
        getattr(layer, "epsilon", None),
        numbers,
    )


def identity_of(view: NetworkView, record: SwapRecord, shapes: Shapes) -> str:
    """Returns a key that swaps share if they differ only in their weights and their place."""
    fed = list(fed_arguments(record).values())
    places = tensor_arguments(record).values()
    given = [view.operand(place.tensor(view.network)).type.dtype for place in places]
    others = {
        name: (each.shape, each.dtype) if isinstance(each, np.ndarray) else each
        for name, each in record.arguments.items()
        if not isinstance(each, Place)
    }
    nodes = (view.nodes[index] for index in sorted(record.wiring))
    region = [
        _operation(view, node) for node in nodes if not all(map(view.is_constant, node.outputs))
    ]
    kernel = record.kernel.name, record.kernel.function, record.kernel.signature
    return repr((kernel, fed, given, record.types, others, shapes, region))


def _as_tuned(view: NetworkView, record: SwapRecord) -> SwapRecord:
    """Returns a record with its kernel as a tuner has left it, so the engine's configs are run."""
    draft = view.notes.drafts.get(record.layer)
    if draft and isinstance(draft.call, SearchedCall):
        return dataclasses.replace(record, kernel=draft.call.kernel)
    return record


def verify(
    network: Any,
    *,
    profiles: Sequence[Mapping[str, ShapeRange]] | None = None,
    tolerance: float | None = None,
    make_input: MakeInput | None = None,
    optimization_level: int | None = None,
) -> list[Verification]:
    """Checks that each kernel computes what the layers that it replaced did, and times both.

    Each distinct swap runs at the min, opt and max shapes: first alone between guard bands, and
    then in an engine. It needs a GPU.

    Args:
        network: One in which `trtmc.graph` has replaced layers.
        profiles: The min, opt and max shapes of the dynamic inputs, for each optimization profile.
            By default, those given to `EngineBuilder`.
        tolerance: The largest error to accept. By default, a few units in the last place of the
            narrowest type.
        make_input: Given an input's name, shape and NumPy type, returns its values, or None for
            random ones.
        optimization_level: TensorRT's, for the engines that are compared.

    Returns:
        A result for each distinct swap.

    Raises:
        VerificationError: If a kernel gives a wrong value, or touches memory that is not its own.
        GraphError: If nothing was replaced, or a region cannot be built on its own.
    """
    return verify_once(track(network), {}, profiles, tolerance, make_input, optimization_level)


def verify_once(
    tracked: TrackedNetwork,
    known: dict[str, Any],
    profiles: Sequence[Mapping[str, ShapeRange]] | None = None,
    tolerance: float | None = None,
    make_input: MakeInput | None = None,
    optimization_level: int | None = None,
) -> list[Verification]:
    """Verifies the swaps whose measurements `known` lacks, from other networks, and adds them."""
    view = NetworkView(tracked)
    records = [_as_tuned(view, each) for each in view.swap_log.records]
    checked_tolerance(tolerance)
    if not records:
        raise GraphError("there is nothing to verify; replace layers with trtmc.graph first")
    view.read_types()
    met = shapes_met(tracked, records, profiles or view.notes.profiles or [{}])
    view.tensorrt.require_gpu()
    reports: dict[tuple[str, ...], Verification] = {}
    for record, points in zip(records, met, strict=True):
        keys = tuple(identity_of(view, record, shapes) for shapes in points)
        new = {key: shapes for key, shapes in zip(keys, points, strict=True) if key not in known}
        trial = Trial(view, record, make_input, tolerance)
        known |= zip(new, trial.run(list(new.values()), optimization_level), strict=True)
        report = Verification(record.kernel.name, [], [known[key] for key in keys])
        reports.setdefault(keys, report).layers.append(view.nodes[record.layer].layer.name)
    return list(reports.values())
