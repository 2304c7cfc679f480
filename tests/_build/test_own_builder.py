"""A network that a user's own trt.Builder builds, and plans that carry their kernels."""

import functools
import json
import shutil

import numpy as np
import pytest

import trtmc
from tests.support.engines import need_builder, need_gpu
from tests.support.files import OFFSETS, ROOT, VARIANTS, command, kernel
from tests.support.onnx_models import write_model
from tests.support.stock_tools import stock_python
from trtmc._tensorrt.adapter import load_tensorrt
from trtmc.autotune import Tuner
from trtmc.errors import GraphError, KernelError
from trtmc.runtime import Engine, why_no_gpu


@functools.cache
def users_builder():
    trt = load_tensorrt().module

    class Logger(trt.ILogger):
        def log(self, _severity, message):
            lines.append(message)

    lines = []
    logger = Logger()
    return trt.Builder(logger), logger, lines


class Own:
    def __init__(self):
        need_builder()
        self.trt = trt = load_tensorrt().module
        self.builder, _, self.log = users_builder()
        flags = trt.NetworkDefinitionCreationFlag
        flag = getattr(flags, "STRONGLY_TYPED", None)
        self.network = self.builder.create_network(1 << int(flag or 0))
        self.config = self.builder.create_builder_config()
        self.config.builder_optimization_level = 0

    def input(self, shape=(-1, 8)):
        return self.network.add_input("x", self.trt.float32, shape)

    def constant(self, values):
        vars(self).setdefault("weights", []).append(values)
        return self.network.add_constant(values.shape, values).get_output(0)

    def add(self, a, b):
        return self.network.add_elementwise(a, b, self.trt.ElementWiseOperation.SUM).get_output(0)

    def output(self, tensor, name="y"):
        tensor.name = name
        self.network.mark_output(tensor)

    def build(self):
        self.log.clear()
        plan = self.builder.build_serialized_network(self.network, self.config)
        return plan and bytes(plan)

    def refusal(self, capfd):
        """TensorRT gives a plugin the process's first logger, whoever made that."""
        load_tensorrt().clear_errors()
        assert self.build() is None
        return "".join([*self.log, *load_tensorrt().logger.errors, capfd.readouterr().err])


PROFILES = [{"x": [(2, 8), (2, 8), (4, 8)]}]


def appending_to_a_constant(own, x):
    """Returns the table with x's rows from its second on, plus the table."""
    table = own.constant(np.arange(48, dtype="f").reshape(6, 8))
    return own.add(kernel("append").add_to(own.network, table, x, np.int32(1)), table)


def test_a_tuned_kernel_and_one_that_updates_in_place(rng):
    own, tuner = Own(), Tuner(buckets=[32])
    x = trtmc.load_kernel(VARIANTS).add_to(own.network, own.input())
    own.output(appending_to_a_constant(own, x))
    with pytest.raises(ValueError, match=r"'x'.* is dynamic; give its range"):
        trtmc.finalize(own.network, own.config)
    trtmc.finalize(own.network, own.config, tuner=tuner, profiles=PROFILES)
    plan = own.build()
    assert plan, own.log
    need_gpu()
    assert tuner.reports and b'"ranges"' in plan
    engine, table = Engine(plan), np.arange(48, dtype="f").reshape(6, 8)
    for rows in (4, 2):
        x = rng.standard_normal((rows, 8), "f")
        updated = np.concatenate([table[:1], trtmc.load_kernel(VARIANTS)(x), table[1 + rows :]])
        np.testing.assert_array_equal(engine.run({"x": x})["y"], updated + table)


def test_without_it_an_update_is_right_or_the_build_fails(capfd):
    own = Own()
    own.output(appending_to_a_constant(own, own.input((2, 8))))
    load_tensorrt().prepare_config(own.config)
    if load_tensorrt().has_aliasing:
        assert "or is read elsewhere; call trtmc.finalize(network, config)" in own.refusal(capfd)
        trtmc.finalize(own.network, own.config)
    own.config.set_tactic_sources(0)
    plan = own.build()
    assert plan, own.log
    need_gpu()
    assert Engine(plan).run({"x": np.zeros((2, 8))})["y"][:, 0].tolist() == [0, 8, 16, 48, 64, 80]


def test_a_layer_of_tensorrts_cannot_read_a_carried_tensor(capfd):
    own = Own()
    carried = kernel("copy", "x: fp32[*S] -> y: uint8[*S]").add_to(own.network, own.input((2, 8)))
    own.output(own.add(carried, carried))
    own.config.set_tactic_sources(0)
    shown = own.refusal(capfd)
    assert "only kernels can read" in shown and "call trtmc.finalize(network, config)" in shown
    with pytest.raises(GraphError, match="only kernels can read"):
        trtmc.finalize(own.network, own.config)


@pytest.mark.parametrize("finalized", [False, True])
def test_a_carried_tensor_between_kernels_needs_no_call(finalized):
    own = Own()
    carried = kernel("copy", "x: fp32[*S] -> y: uint8[*S]").add_to(own.network, own.input((2, 8)))
    own.output(kernel("copy", "x: uint8[*S] -> y: fp32[*S]").add_to(own.network, carried))
    own.output(kernel("copy", "x: uint8[*S] -> y: uint8[*S]").add_to(own.network, carried), "z")
    own.config.set_tactic_sources(0)
    if finalized:
        trtmc.finalize(own.network, own.config)
    plan = own.build()
    assert plan, own.log
    need_gpu()
    found = Engine(plan).run({"x": (x := np.arange(16).reshape(2, 8))})
    np.testing.assert_array_equal(found["y"], x)
    assert found["z"].dtype == ("uint8" if finalized else "int32")
    np.testing.assert_array_equal(found["z"].view("uint8"), x)


def test_a_bare_plan_is_inspected_exported_and_run(tmp_path):
    own = Own()
    own.output(trtmc.load_kernel(OFFSETS[1], name="plus_one").add_to(own.network, own.input()))
    trtmc.finalize(own.network, own.config, profiles=PROFILES)
    (plan := tmp_path / "my.engine").write_bytes(own.build())
    record = json.loads(command("inspect", plan, "--json").stdout)
    assert (record["kernels"], record["embeds_plugin"]) == (["plus_one"], False)
    assert record["backend"] == load_tensorrt().backend
    assert (
        "does not hold the kernel plus_one"
        in command("export", plan, tmp_path / "f", status=1).stderr
    )
    named = "--byok-library", OFFSETS[1], "--byok-function", "run", "--byok-name", "plus_one"
    command("export", plan, tmp_path / "f", *named)
    assert "holds plus_one" in command("inspect", tmp_path / "f").stdout
    need_gpu()
    np.savez(tmp_path / "in.npz", x=np.zeros((3, 8), "f"))
    tensors = "--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz"
    command("run", tmp_path / "f", "--trust-kernels", *tensors)
    assert (np.load(tmp_path / "out.npz")["y"] == 1).all()


def test_plans_that_carry_two_versions_of_a_kernel_run_with_no_file_of_trtmcs(tmp_path):
    own = Own()
    own.output(trtmc.load_kernel(OFFSETS[1], name="carried").add_to(own.network, own.input()))
    for _ in range(2):
        trtmc.finalize(own.network, own.config, profiles=PROFILES, embed_plugin=True)
        (tmp_path / "1.plan").write_bytes(own.build())
    model = write_model(
        tmp_path / "m.onnx", "g (float[3, 8] x) => (float[3, 8] y) { y = mine.carried(x) }"
    )
    flags = "--byok-library", OFFSETS[2], "--byok-function", "run", "--byok-name", "carried"
    command(
        "build", model, "-o", tmp_path / "b", "--embed-plugin", "--optimization-level", 0, *flags
    )
    shutil.copy(trtmc.export(tmp_path / "b", tmp_path / "f") / "model.plan", tmp_path / "2.plan")
    assert "carries, with the plugin: carried" in command("inspect", tmp_path / "1.plan").stdout

    np.savez(tmp_path / "in.npz", x=(x := np.ones((3, 8), "f")))
    tensors = "--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz"
    assert "--trust-kernels" in command("run", tmp_path / "2.plan", *tensors, status=1).stderr
    with pytest.raises(KernelError, match="trust_kernels=True"):
        Engine((tmp_path / "1.plan").read_bytes())
    need_gpu()
    assert (Engine.load(tmp_path / "1.plan", trust_kernels=True).run({"x": x})["y"] == 2).all()
    np.save(tmp_path / "x.npy", x)
    program, package = (
        shutil.copy(ROOT / "tests/support/plain_runtime.py", tmp_path),
        own.trt.__name__,
    )
    stock_python(program, package, "1.plan", "2.plan", "1.plan", cwd=tmp_path)
    for version in (1, 2):
        np.testing.assert_array_equal(np.load(tmp_path / f"{version}.plan.npy"), x + version)


def test_scalars_become_vectors_for_a_server(tmp_path):
    text = """g (float[3] x, float a) => (float[3] y, float z) {
        y = Mul(x, a)
        z = ReduceSum<keepdims = 0>(y)
    }"""
    need_builder()
    model, options = write_model(tmp_path / "m.onnx", text), {"check": not why_no_gpu()}
    options |= {"scalars_as_vectors": True, "optimization_level": 0}
    trtmc.build(trtmc.BuildRequest(model, tmp_path / "b", **options))
    shown = command("inspect", tmp_path / "b").stdout
    assert "input a: float32[1]" in shown and "output z: float32[1]" in shown
    need_gpu()
    inputs = {"x": np.arange(1, 4), "a": np.array([2])}
    assert Engine.load(tmp_path / "b").run(inputs)["z"].tolist() == [12]
