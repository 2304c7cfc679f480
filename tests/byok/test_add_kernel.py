"""Kernel layers in a real TensorRT's network and builder. Nothing here executes."""

import re

import numpy as np
import pytest

import trtmc
from tests.support.cases import CASES
from tests.support.engines import elementwise, new_builder
from tests.support.files import IDENTITY, LAYER_NORM, PLUGIN, command, kernel
from trtmc._base.dtypes import BFLOAT16
from trtmc._signature.carriers import Carrier
from trtmc._tensorrt.engine_edges import Edges
from trtmc._tensorrt.operands import operand_of
from trtmc._tensorrt.tracked_network import track
from trtmc.byok import add_kernel
from trtmc.errors import GraphError, SignatureError, TrtmcError

SAME = {"dims": "same_as_input_0", "dtype": "half"}


def add(builder, **changes):
    x = builder.add_input("x", "fp16", (-1, 6))
    arguments = {"kernel_name": "never.loaded", "inputs": [x], "output_specs": [SAME]}
    return add_kernel(builder.network, **arguments | changes)


def test_specs_give_the_outputs_and_no_kernel_is_needed_to_build():
    builder = new_builder()
    specs = [
        SAME,
        {"dims": [{"input": 0, "axis": 1}, 2, {"input": 0, "axis": 0}], "dtype": "int32"},
        {"dims": ["ceil_div(input_0[1], 4)"], "dtype": np.float32},
    ]
    outputs = add(
        builder, output_specs=specs, plugin_library=PLUGIN, workspace_bytes="input_0[0] * 4"
    )
    found = [str(operand_of(track(builder.network), each, "it").type) for each in outputs]
    assert found == ["float16[?, 6]", "int32[6, 2, ?]", "float32[2]"]
    for i, each in enumerate(outputs):
        builder.add_output(f"y{i}", each)
    builder.add_profile({"x": [(1, 6), (2, 6), (9, 6)]})
    for level in (0, 3, 5):
        builder.config.builder_optimization_level = level
        assert b"never.loaded" in bytes(builder.build())


@pytest.mark.parametrize(
    ("changes", "error", "cause"),
    [
        ({"plugin_library": "absent.so"}, FileNotFoundError, "absent.so does not exist"),
        ({"plugin_library": IDENTITY}, ValueError, "is not trtmc's plugin library"),
        ({"kernel_name": "a b"}, ValueError, "is no kernel name"),
        ({"inputs": []}, ValueError, "inputs has 0 entries"),
        ({"inputs": ["x"]}, TypeError, "must be an ITensor"),
        ({"output_specs": []}, ValueError, "output_specs has 0 entries"),
        ({"output_specs": [{"dims": [1]}]}, ValueError, "keys dims and dtype"),
        ({"output_specs": [SAME | {"dims": [-1]}]}, ValueError, "cannot be negative"),
        ({"output_specs": [SAME | {"dims": "same_as_input_1"}]}, ValueError, "names input 1"),
        ({"output_specs": [SAME | {"dtype": "float64"}]}, ValueError, "is no type"),
        ({"workspace_bytes": -1}, ValueError, "cannot be negative"),
        ({"workspace_bytes": 1.5}, ValueError, "must be a whole number"),
        ({"workspace_bytes": "6 // (input_0[1] - 6)"}, ValueError, "divides by 0"),
        ({"extra_args": [{"type": "ptr", "value": 16}]}, ValueError, "stores no address"),
        ({"extra_args": [{"type": "int", "value": 2**63}]}, ValueError, "whole number"),
    ],
)
def test_a_refused_call_adds_nothing(changes, error, cause):
    builder = new_builder()
    with pytest.raises(error, match=re.escape(cause)):
        add(builder, **changes)
    assert builder.network.num_layers == 0


def test_tensorrt_infers_the_types_of_every_case():
    for case in CASES.values():
        builder = new_builder()
        inputs = {
            name: builder.add_input(name, a.dtype, a.shape) for name, a in case.inputs.items()
        }
        outputs = kernel(case.function, case.signature).add_to(
            builder.network, **inputs, **case.scalars
        )
        outputs = outputs if isinstance(outputs, tuple) else [outputs]
        for output, expected in zip(outputs, case.expected, strict=True):
            found = operand_of(track(builder.network), output, "it").type
            assert (found.dtype.numpy, found.shape) == (expected.dtype, expected.shape)


def test_a_mismatch_is_caught_at_the_call():
    builder = new_builder()
    x, weight = builder.add_input("x", "fp16", (-1, 768)), np.ones(1024, np.float16)
    cause = "layer_norm: input 1 'weight' is float16[1024], but H = 768 from input 0 'x'"
    with pytest.raises(SignatureError, match=re.escape(cause)):
        trtmc.load_kernel(LAYER_NORM).add_to(builder.network, x, weight, weight)


def test_only_kernels_read_a_type_that_tensorrt_lacks():
    builder = new_builder()
    x = builder.add_input("x", "e5m2", (2, 8))
    builder.add_output("y", elementwise(builder, "SUM", x, x, "doubling"))
    with pytest.raises(GraphError, match="'doubling' reads 'x', whose type, float8_e5m2"):
        builder.build()


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({}, "'x', float16[?, 6], is dynamic"),
        ({"z": [(1, 6)] * 3}, "no input 'z'"),
        ({"x": [(1, 5)] * 3}, "cannot be (1, 5)"),
        ({"x": [(2, 6), (1, 6), (3, 6)]}, "in that order"),
        ({"x": (1, 6)}, "in that order"),
    ],
)
def test_a_bad_profile(shapes, cause):
    builder = new_builder()
    add(builder)
    with pytest.raises(ValueError, match=re.escape(cause)):
        builder.add_profile(shapes)


def test_an_engine_name_of_version_1_is_still_read():
    name = 'mine trtmc:{"version":1,"tensors":3,"types":[[2,"bfloat16",8]],"updates":[[1,0]]}'
    edges = Edges({"x": Carrier(BFLOAT16, 8)}, {"new": "cache"})
    assert Edges.read(name, ["x", "cache", "new"]) == edges


def test_an_engine_name_of_version_2_is_still_read():
    name = (
        'mine trtmc:{"version": 2, "packed": "eNqrVipLLSrOzM9TsjLUUSpJzSvOLypWsjIGsisLUoGs6Ggj'
        'HaWktJz8xBJDMyUdi9hYHaXSgpTEEoikoY5BbGwtAC0OFmo="}'
    )
    edges = Edges({"x": Carrier(BFLOAT16, 8)}, {"new": "cache"})
    assert Edges.read(name, ["x", "cache", "new"]) == edges
    with pytest.raises(TrtmcError, match="is damaged"):
        Edges.read(name.replace("eN", "eM"), ["x", "cache", "new"])


def test_an_engine_name_has_room_for_800_carried_tensors(rng):
    rows = rng.choice([128, 1024, 4096, 14336], 3000).tolist()
    carriers = {f"weight {i}": Carrier(BFLOAT16, row) for i, row in enumerate(rows)}
    edges = Edges(dict(list(carriers.items())[:800]))
    assert Edges.read(edges.added_to("mine", edges.carriers), edges.carriers) == edges
    with pytest.raises(GraphError, match="room for about 800"):
        Edges(carriers).added_to("mine", carriers)


def test_doctor_names_tensorrt():
    assert new_builder().trt.__version__ in command("doctor").stdout
