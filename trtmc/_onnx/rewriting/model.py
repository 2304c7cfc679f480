"""One model's rewrite, from its file to its new bytes."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import onnx

from trtmc._base.dtypes import DType
from trtmc._onnx.expansion import expand
from trtmc._onnx.external_weights import external_tensors, locate, note_files
from trtmc._onnx.files import load_model
from trtmc._onnx.inference import tensor_type
from trtmc._onnx.rewriting.assembly import assemble
from trtmc._onnx.rewriting.replacing import Replacer
from trtmc._onnx.view import OnnxView
from trtmc._tensorrt.adapter import PLUGIN_NAME
from trtmc._tensorrt.profiles import ShapeRange
from trtmc.byok.kernel import Kernel
from trtmc.errors import GraphError


class ModelRewrite:
    """It reads no large external weights.

    Attributes:
        inputs: The type of each of the model's inputs, where that is known.
    """

    def __init__(self, path: Path, kernels: Sequence[Kernel], engine_id: str, cast: bool) -> None:
        self._path = path
        self._working = load_model(path, [each.name for each in kernels], with_weights=False)
        self._model = onnx.load(path, format="protobuf", load_external_data=False)
        note_files(self._model, path)
        graph = self._working.graph
        if any(node.op_type == PLUGIN_NAME for node in graph.node):
            raise GraphError(
                f"{path} has been rewritten; start from the original, with all kernels"
            )
        weights = {each.name for each in graph.initializer}
        given = (each for each in graph.input if each.name not in weights)
        self.inputs = {each.name: tensor_type(each.type.tensor_type) for each in given}
        self._replacer = Replacer(self._working, engine_id, cast)
        if kernels:
            self._replacer.bind(kernels)

    @property
    def kernel_types(self) -> Collection[DType]:
        return self._replacer.kernel_nodes.edge_types

    def replace(
        self, swaps: Sequence[tuple[str, Kernel]], ranges: Mapping[str, ShapeRange]
    ) -> None:
        if not swaps:
            return
        expand(self._working)
        view = OnnxView(self._working, ranges, self._replacer.operator_shapes)
        for pattern, kernel in swaps:
            self._replacer.replace_all(view, pattern, kernel)
        self._replacer.new.nodes += view.implied_nodes

    def finish(self) -> bytes:
        new, kernel_nodes = self._replacer.new, self._replacer.kernel_nodes
        assemble(self._model, self._working, new.nodes, kernel_nodes, new.new_name("trtmc/unused"))
        return bytes(self._model.SerializeToString())

    def weight_files(self) -> dict[str, Path]:
        """Returns the files that the model keeps its weights in, by their paths from its folder."""
        files = {locate(each, self._path)[0] for each in external_tensors(self._model)}
        return {os.path.relpath(each, self._path.parent): each for each in sorted(files)}
