"""An ONNX model's weights in a refittable engine, where TensorRT knows them by layer and role."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._base.log import list_names
from trtmc._base.records import JsonFormat
from trtmc._build.request import BuildRequest, Profile
from trtmc._tensorrt.execution import LoadedEngine
from trtmc._tensorrt.kernel_layer import BUILT_IN_KERNELS
from trtmc._tensorrt.network_index import Node
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.errors import CheckpointError, GraphError
from trtmc.graph.cloning import settings_of
from trtmc.graph.view import NetworkView

MEMBER = "refit.json"
FORMAT = JsonFormat("trtmc refit record", version=1, max_bytes=1 << 26)

# For each kind of layer, the attribute that holds each of TensorRT's roles.
_FILTER = {"KERNEL": "kernel", "BIAS": "bias"}
_ROLES = {
    "CONSTANT": {"CONSTANT": "weights"},
    "CONVOLUTION": _FILTER,
    "DECONVOLUTION": _FILTER,
    "FULLY_CONNECTED": _FILTER,
    "SCALE": {"SHIFT": "shift", "SCALE": "scale", "POWER": "power"},
}


@dataclass(frozen=True)
class RefitRecord:
    """How a model was read, so that another can be read the same way, and what that gave."""

    keep_fp32: list[str]
    force_precision: list[str]
    scalars_as_vectors: bool
    profiles: list[dict[str, list[list[int]]]]  # each input's min, opt and max shape
    layers: str  # a digest of all but the weights' values
    weights: dict[str, str]  # a digest of each, by its layer and role

    @classmethod
    def of(cls, request: BuildRequest, tracked: TrackedNetwork) -> "RefitRecord":
        view = NetworkView(tracked)
        own = {i for i, name in tracked.notes.kernel_layers.items() if name in BUILT_IN_KERNELS}
        others = (node for node in view.nodes if node.index not in own)
        if plugins := [node.name for node in others if node.kind.startswith("PLUGIN")]:
            raise GraphError(
                f"a refittable model can have no kernel or other plugin, but this has "
                f"{list_names(plugins)}"
            )
        profiles = [
            {name: list(map(list, shapes)) for name, shapes in each.items()}
            for each in tracked.notes.profiles
        ]
        layers = [_describe(view, node) for node in view.nodes]
        inputs = [(each.name, str(view.known_type(each))) for each in view.inputs()]
        return cls(
            *(list(request.keep_fp32), list(request.force_precision), request.scalars_as_vectors),
            profiles,
            _digest(repr((inputs, layers)).encode()),
            {key: _digest(np.ascontiguousarray(each).data) for key, each in _weights(view)},
        )

    def text(self) -> bytes:
        return json.dumps(FORMAT.header | dataclasses.asdict(self)).encode()

    def settings(self) -> dict[str, Any]:
        """Returns the fields of a `BuildRequest`."""
        profiles = [
            Profile(*({name: shapes[i] for name, shapes in each.items()} for i in range(3)))
            for each in self.profiles
        ]
        names = "keep_fp32", "force_precision", "scalars_as_vectors"
        return {name: getattr(self, name) for name in names} | {"profiles": profiles}


def _digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _key(layer_name: str, role: str) -> str:
    return f"{layer_name} ({role.lower()})"


def _describe(view: NetworkView, node: Node) -> tuple[Any, ...]:
    return (
        (node.name, node.kind, node.index in (view.notes.fp32_layers or ())),
        settings_of(view.typed(node), node.kind, node.inputs),
        [each and each.name for each in node.inputs],
        [(each.name, each.is_network_output, str(view.type_of(each))) for each in node.outputs],
    )


def _weights(view: NetworkView) -> Iterator[tuple[str, np.ndarray]]:
    for node in view.nodes:
        for role, attribute in _ROLES.get(node.kind, {}).items():
            if (weights := getattr(view.typed(node), attribute)).size == 0:
                continue
            if not isinstance(values := view.tensorrt.read_weights(weights), np.ndarray):
                raise GraphError(
                    f"{view.tensorrt} does not give back the weights of {node.name}, which are "
                    f"{weights.dtype.name}; build a refittable model in fp16 or fp32"
                )
            yield _key(node.name, role), values


def refit_plan(plan: Any, tracked: TrackedNetwork, old: RefitRecord, new: RefitRecord) -> Any:
    """Returns a plan with the weights of a network, whose record is `new`."""
    tensorrt, view = tracked.tensorrt, NetworkView(tracked)
    # TensorRT 8.6 lists constants of bool as refittable, and then refuses them.
    weights = {key: each for key, each in _weights(view) if each.dtype != bool}
    engine = LoadedEngine(tensorrt, plan).engine
    refitter = tensorrt.module.Refitter(engine, tensorrt.logger)
    places = {_key(n, role.name): (n, role) for n, role in zip(*refitter.get_all(), strict=True)}
    refittable = places.keys() & weights.keys()
    dead = {node.name for node in set(view.nodes) - view.live_nodes()}
    changed = [key for key, each in new.weights.items() if old.weights.get(key) != each]
    if fixed := [k for k in changed if k not in refittable and k.rpartition(" (")[0] not in dead]:
        raise CheckpointError(
            f"the model has other values in {list_names(fixed)}, which {tensorrt} cannot refit; "
            "build it anew"
        )
    # TensorRT may have fused a weight that changed with one that did not, and then wants both.
    for key in refittable:
        if not refitter.set_weights(*places[key], weights[key]):
            raise tensorrt.failure(f"refused the weights of {key}")
    if not refitter.refit_cuda_engine():
        raise tensorrt.failure("could not refit the engine")
    return memoryview(engine.serialize()).cast("B")
