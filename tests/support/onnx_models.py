"""Small ONNX models, written in ONNX's text syntax."""

import onnx
import onnx.parser
from onnx.reference import ReferenceEvaluator

from tests.support.files import FIXTURES
from trtmc.tensorrt_adapter import load_tensorrt


def write_model(path, text, weights=None, external=False, opset=17):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}, "mine": 1]> {text}'
    )
    arrays = (weights or {}).items()
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in arrays)
    onnx.save(model, path, save_as_external_data=external, location="weights.bin", size_threshold=0)
    return path


def reference(path, inputs):
    return ReferenceEvaluator(onnx.load(path)).run(None, inputs)


def torch_exports():
    """TensorRT 8.6 reads operator sets up to 17, which only the TorchScript exporter writes."""
    return sorted(
        FIXTURES.glob(f"torch_{'script' if load_tensorrt().version[0] == '8' else ''}*.onnx")
    )
