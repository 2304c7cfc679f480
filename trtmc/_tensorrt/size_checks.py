"""Says at build time where a kernel will not run, or will run untuned, at an engine's sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trtmc._base.log import warn
from trtmc._cuda import device
from trtmc._signature.call import Call, Row, Table
from trtmc._signature.expressions import Axis, Expr, substitute
from trtmc._signature.limits import LaunchLimits
from trtmc._signature.model import MAX_RANK
from trtmc._tensorrt.network_index import NetworkIndex, network_inputs
from trtmc._tensorrt.profiles import each_profile_shape
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.errors import SignatureError

Shapes = tuple[tuple[int, ...], ...]  # of a layer's inputs, with -1 for what is unknown


@dataclass(frozen=True)
class _Point:
    """A call at one set of shapes."""

    call: Call
    shapes: Shapes

    def value(self, expr: Expr) -> int | None:
        def size(axis: Axis) -> Expr:
            found = self.shapes[axis.input][axis.axis]
            return found if found >= 0 else axis

        return value if isinstance(value := substitute(expr, size), int) else None

    def __str__(self) -> str:
        sizes = ((name, self.value(size)) for name, size in self.call.sizes)
        return ", ".join(f"{name} = {size}" for name, size in sizes if size is not None)

    def row(self, table: Table) -> Row | None:
        """Returns the row that the plugin will choose, if that is known."""
        sizes = [self.value(size) for _, size in table.sizes]
        for row in table.rows if None not in sizes else ():
            ranges = zip(sizes, row.ranges or (), strict=False)
            if self.value(row.when) and all(low <= (s or 0) <= high for s, (low, high) in ranges):
                return row
        return None

    def _excess(self, launch: LaunchLimits, capability: int | None) -> str | None:
        if 0 in map(self.value, (*launch.grid, *launch.block)):
            return None  # nothing is launched
        for what, size, limit in launch.bounds(capability):
            if (found := self.value(size)) is not None and found > limit:
                return f"{what} is {found}, where the limit is {limit}"
        return None

    def fault(self, capability: int | None) -> str | None:
        """Returns why the kernel cannot run here, if that is known."""
        call, variant = self.call, ""
        if call.table and (row := self.row(call.table)):
            config = call.table.configs[row.config]
            call, variant = config.call, config.variant
        elif call.table:
            return None
        for check in call.checks:
            sides = self.value(check.actual), self.value(check.expected)
            if check.is_where and None not in sides and sides[0] != sides[1]:
                return check.reason
        excesses: dict[int, list[str | None]] = {}  # any of a launch's variants may be chosen
        for each in (each for each in call.launches if each.variant == variant):
            excesses.setdefault(each.position, []).append(self._excess(each, capability))
        return next((own[0] for own in excesses.values() if all(own)), None)

    def is_beyond_tuning(self) -> bool:
        if (table := self.call.table) is None or table.rows[0].ranges is None:
            return False
        is_empty = any(0 in shape for shape in self.shapes)
        return not is_empty and (row := self.row(table)) is not None and row.ranges is None


def _shapes_now(tracked: TrackedNetwork, index: int) -> Shapes:
    """Returns a kernel layer's shapes. A carrier counts only a static axis in words."""
    layer, inputs = tracked.network.get_layer(index), tracked.notes.calls[index].inputs
    shapes = []
    for position, declared in enumerate(inputs):
        shape = layer.get_input(position).shape
        is_valid = shape.__len__() >= len(declared.dims)
        shapes.append(tuple(shape) if is_valid else (-1,) * MAX_RANK)
    return tuple(shapes)


def _has_bounds(call: Call) -> bool:
    return bool(call.table or call.launches or any(each.is_where for each in call.checks))


def _points(tracked: TrackedNetwork, layers: Sequence[int]) -> Iterator[list[Shapes]]:
    """Yields the layers' shapes at each profile's min, opt and max, or else as far as known."""

    def shapes() -> list[Shapes]:
        return [_shapes_now(tracked, index) for index in layers]

    is_dynamic = any(-1 in tuple(each.shape) for each in network_inputs(tracked.network))
    if not (is_dynamic and tracked.notes.profiles):
        yield shapes()
        return
    for profile in tracked.notes.profiles:
        yield from each_profile_shape(tracked, profile, shapes)


def _capability(tracked: TrackedNetwork) -> int | None:
    """Returns that of the GPU that the engine will be tied to, if it is to one."""
    if tracked.tensorrt.builds_without_gpu:
        return None
    return device.describe_gpu().architecture


def _fault_at(point: _Point, capability: int | None) -> str | None:
    try:
        return point.fault(capability)
    except SignatureError as error:  # a size overflows, or divides by zero
        return str(error)


def check_sizes(tracked: TrackedNetwork) -> None:
    """Refuses a kernel that cannot run at its only sizes, and warns of one that fails at some."""
    notes = tracked.notes
    layers = [index for index, call in notes.calls.items() if _has_bounds(call)]
    if not layers or notes.is_trial:
        return
    live = {node.index for node in NetworkIndex(tracked.network).live_nodes()}
    layers, capability = [index for index in layers if index in live], _capability(tracked)
    warnings: dict[tuple[str, str], str] = {}  # one of a kind for each kernel
    for index, *met in zip(layers, *_points(tracked, layers), strict=True):
        name = notes.kernel_layers[index]
        points = [_Point(notes.calls[index], shapes) for shapes in dict.fromkeys(met)]
        for point in points:
            if fault := _fault_at(point, capability):
                message = f"{name} cannot run at {str(point) or 'any size'}: {fault}"
                if len(points) == 1:
                    raise SignatureError(message)
                warnings.setdefault((name, "fault"), f"{message}; the profile has that size")
            elif point.is_beyond_tuning():
                message = f"{name} runs its default config at {point}, beyond its tuned sizes"
                warnings.setdefault((name, "untuned"), f"{message}; tune it for the whole profile")
    for message in warnings.values():
        warn(message)


def warn_of_static_fault(kernel_name: str, call: Call) -> None:
    """Checks a call as it is added, for a network that will not come to `check_sizes`."""
    unknown = _Point(call, ((-1,) * MAX_RANK,) * len(call.inputs))
    if not call.table and (fault := _fault_at(unknown, None)):
        warn(f"{kernel_name} cannot run at {str(unknown) or 'any size'}: {fault}")
