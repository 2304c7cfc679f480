"""A digest of all that a network computes, apart from the values of its inputs."""

import hashlib

import numpy as np

from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.graph.view import NetworkView


def network_digest(tracked: TrackedNetwork) -> str:
    view, digest = NetworkView(tracked), hashlib.sha256()
    digest.update(repr([(each.name, tuple(each.shape)) for each in view.inputs()]).encode())
    for node in view.nodes:
        inputs = [each and each.name for each in node.inputs]
        digest.update(repr((node.name, view.operation(node), inputs)).encode())
        if node.kind == "CONSTANT" and (values := view.weights(node)) is not None:
            digest.update(values.tobytes())
    for each in tracked.notes.borrowed:  # TensorRT does not give back a constant in bf16
        if isinstance(each, np.ndarray):
            digest.update(each.data)
    return digest.hexdigest()[:32]
