"""Carries a conversion's decisions over to the parsed network, and says what stays in fp32."""

from typing import Any

from trtmc._base.log import list_names, warn
from trtmc._onnx.precision.fusion_breaks import break_fusion
from trtmc._onnx.precision.norms import rewrite_norms
from trtmc._onnx.precision.policy import KEPT_BY_USER, Conversion, list_by_reason
from trtmc._tensorrt.network_index import NetworkIndex
from trtmc._tensorrt.network_notes import Fp32Node
from trtmc._tensorrt.precision_constraints import layers_to_hold
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc._tensorrt.weak_types import WeakTypes

_GEMMS = ("CONVOLUTION", "DECONVOLUTION", "EINSUM", "MATRIX_MULTIPLY")


def note_conversion(tracked: TrackedNetwork, conversion: Conversion) -> None:
    """Finds the layers that a parser made of the protected nodes, and leaves all others free."""
    index, protected = NetworkIndex(tracked.network), conversion.protected
    layers: dict[int, Fp32Node] = {}

    def is_value(tensor: Any) -> bool:
        """A tensor that has none of the model's names lies within a node."""
        return tensor is None or tensor.name in conversion.values

    for node in index.nodes:
        for name in (tensor.name for tensor in node.outputs):
            if own := protected.get(name) or protected.get(name.removesuffix("/float32")):
                made = node, *index.upstream(node.inputs, is_value)
                layers |= {each.index: own for each in made}
    tracked.notes.set_fp32_layers(layers)
    tracked.notes.add_last_steps(rewrite_norms, break_fusion)
    if conversion.unconverted:
        warn(f"These nodes keep their types: {list_by_reason(conversion.unconverted)}")
    if conversion.widened:
        warn(f"{tracked.tensorrt} has no bf16, so {list_names(conversion.widened)} become fp32")


def isolate_fp32_layers(tracked: TrackedNetwork) -> None:
    """Keeps what stays in fp32 from slowing the other layers, and names it."""
    rewrite_norms(tracked)
    slows_gemms = break_fusion(tracked)
    _report_fp32_layers(tracked, slows_gemms)


def _report_fp32_layers(tracked: TrackedNetwork, slows_gemms: bool) -> None:
    index, chosen = NetworkIndex(tracked.network), tracked.notes.fp32_layers
    tensorrt, live = tracked.tensorrt, index.live_nodes()
    if chosen is None:
        held = None if tracked.is_strongly_typed else layers_to_hold(index, tracked.notes)
        if names := [node.name for node in held or () if node in live]:
            warn(
                f"The model has {list_names(names)} in fp32, among fp16 layers. That slows "
                f"{tensorrt}; --precision fp16 keeps in fp32 only what needs it"
            )
        return
    nodes = [own for i, own in chosen.items() if index.nodes[i] in live]
    if at_risk := [each for each in nodes if each.reason != KEPT_BY_USER]:
        cost = f"can slow {tensorrt} severalfold" if slows_gemms else "costs some speed"
        warn(
            f"These nodes stay in fp32, which {cost}: {list_by_reason(at_risk)}. "
            "--force-precision NODE overrides that, and --force-precision '*' for all"
        )


def has_fp32_gemms(tracked: TrackedNetwork) -> bool:
    """Whether TF32 would make a difference to a network that computes in its own types."""
    index = NetworkIndex(tracked.network)
    results = (node.outputs[0] for node in index.nodes if node.kind in _GEMMS)
    floats = [each for each in results if each.dtype.name == "FLOAT"]
    if tracked.is_strongly_typed:
        return bool(floats)
    return not all(map(WeakTypes(index, tracked.notes).is_half, floats))
