"""Checks a whole engine against ONNX Runtime in fp32, and finds the first node that differs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtmc._base.log import say, stage
from trtmc._base.samples import random_values
from trtmc._check.values import relative_errors
from trtmc._onnx.dataflow import SHAPE_READERS, name_of
from trtmc._onnx.reference import Arrays, Reference
from trtmc._tensorrt.engine_builder import EngineBuilder
from trtmc._tensorrt.network_index import NetworkIndex
from trtmc._tensorrt.operands import operand_of
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc._tensorrt.weak_types import WeakTypes
from trtmc.errors import VerificationError
from trtmc.graph.swap_log import SwapLog
from trtmc.runtime import Engine

# Of the largest error in a whole model's output, where rounding errors have added up.
TOLERANCES = {"fp32": 1e-3, "tf32": 0.03, "fp16": 0.1, "bf16": 0.5}
# Each is an output of one more engine. Thousands would take the builder too long.
_PROBES_PER_BUILD = 64


def random_sample(reference: Reference, shapes: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Returns normal floats at the opt shapes. An integer is 0 or 1, which suits an index."""
    rng = np.random.default_rng(0)
    return {
        name: random_values(
            rng, own.dtype, tuple(shapes[name][1]) if name in shapes else own.shape, 2, False
        )
        for name, own in reference.inputs.items()
    }


def _error(found: np.ndarray, expected: np.ndarray) -> float:
    found, expected = np.atleast_1d(found, expected)
    if found.shape != expected.shape:
        return np.inf
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(found, expected) else np.inf
    return float(relative_errors(found, expected).max(initial=0))


class ModelCheck:
    """Compares the plans of one builder, whose network is `tracked`, with a model."""

    def __init__(
        self,
        builder: EngineBuilder,
        tracked: TrackedNetwork,
        reference: Reference,
        samples: Sequence[Arrays],
        tolerance: float,
    ) -> None:
        self._builder, self._tracked = builder, tracked
        self._reference, self._samples, self._tolerance = reference, samples, tolerance

    def run(self, plan: Any) -> None:
        """Raises VerificationError if the plan differs from the model."""
        with stage("Checking the engine against ONNX Runtime in fp32"):
            errors = self._errors(plan, {name: name for name in self._reference.outputs})
        worst = max(errors, key=errors.__getitem__)
        figures = f"an error of {errors[worst]:.1e}, and the tolerance is {self._tolerance:.1e}"
        if errors[worst] <= self._tolerance:
            say(f"The engine agrees with ONNX Runtime: the output {worst!r} has {figures}")
            return
        with stage(f"The output {worst!r} differs; looking for the first node that does"):
            name, error = self._first_difference(worst, errors[worst])
        node = self._reference.flow.writer(name)
        where = f"{name_of(node)!r} ({node.op_type})" if node else repr(name)
        raise VerificationError(
            f"the engine differs from ONNX Runtime in fp32: the output {worst!r} has {figures}. "
            f"The first node that differs is {where}, by {error:.1e}. Keep it or the nodes before "
            "it in fp32 with --keep-fp32, check a kernel there with --verify, or raise "
            "--check-tolerance"
        )

    def _errors(self, plan: Any, outputs: Mapping[str, str]) -> dict[str, float]:
        """Returns each value's largest error. `outputs` names the engine's output for each."""
        engine = Engine(plan, backend=self._tracked.tensorrt.backend, trust_kernels=True)
        errors = dict.fromkeys(outputs, 0.0)
        references = self._reference.run(self._samples, list(outputs))
        for sample, expected in zip(self._samples, references, strict=True):
            # The engine may have scalars as vectors.
            shapes = {name: sample[name].shape or x.shape for name, x in engine.inputs.items()}
            found = engine.run({name: sample[name].reshape(own) for name, own in shapes.items()})
            for name, own in outputs.items():
                errors[name] = max(errors[name], _error(found[own], expected[name]))
        return errors

    def _sources(self, names: Sequence[str]) -> set[str]:
        flow = self._reference.flow
        return flow.upstream(names, lambda n: () if n.op_type in SHAPE_READERS else n.input)

    def _first_difference(self, name: str, error: float) -> tuple[str, float]:
        """Narrows the suspects to what leads to a value that differs, and to none that agrees."""
        tensors = _live_tensors(self._tracked)
        suspects = [each for each in self._reference.activations if each in tensors]
        while True:
            sources = self._sources([name]) - {name}
            if not (suspects := [each for each in suspects if each in sources]):
                return name, error
            probes = suspects[:: -(-len(suspects) // _PROBES_PER_BUILD)]
            errors = self._probe({each: tensors[each] for each in probes})
            differing = [each for each in probes if errors[each] > self._tolerance]
            if differing:
                name, error = differing[0], errors[differing[0]]
            earlier = probes[: probes.index(name)] if differing else probes
            cleared = self._sources(earlier)
            suspects = [each for each in suspects if each not in cleared]

    def _probe(self, tensors: Mapping[str, Any]) -> dict[str, float]:
        """Returns the errors of inner tensors, from an engine that has them as outputs too."""
        tracked, network = self._tracked, self._tracked.network
        weak = WeakTypes(NetworkIndex(network), tracked.notes)
        added = [each for each in tensors.values() if not each.is_network_output]
        types = [operand_of(tracked, each, "a tensor", weak).type.dtype for each in added]
        for tensor, dtype in zip(added, types, strict=True):
            network.mark_output(tensor)
            tracked.tensorrt.set_output_type(network, tensor, dtype)
        plan = self._builder.build()
        for tensor in added:
            network.unmark_output(tensor)
        return self._errors(plan, {name: each.name for name, each in tensors.items()})


def _live_tensors(tracked: TrackedNetwork) -> dict[str, Any]:
    """Returns the tensors that the engine computes, by the names of the values that they hold."""
    index = NetworkIndex(tracked.network)
    live = index.live_nodes()
    tensors = {each.name: each for node in live for each in node.outputs}
    for name, place in tracked.notes.section(SwapLog).successors.items():
        if index.producer(tensor := place.tensor(tracked.network)) in live:
            tensors.setdefault(name, tensor)
    return tensors
