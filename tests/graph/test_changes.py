"""Graph.measure_changes: a network's first blocks, with and without a change."""

import numpy as np
import pytest

from tests.support.engines import constant, elementwise, load, need_gpu, new_builder
from tests.support.files import FIXTURES, command
from tests.support.models import let_swaps_gain
from trtmc import graph, kernels
from trtmc._tensorrt.network_index import NetworkIndex, network_outputs
from trtmc.autotune import Tuner
from trtmc.autotune.cache import read_contents
from trtmc.errors import GraphError

WIDTH = 64


def blocks(count):
    """Each adds `swiglu(x, min(x, 0.5))` to x. The first block's result is an output too."""
    builder = new_builder()
    x = builder.add_input("x", "fp16", [-1, WIDTH])
    half = constant(builder, np.full((1, 1), 0.5, np.float16))
    for i in range(count):
        sigmoid = builder.network.add_activation(x, builder.trt.ActivationType.SIGMOID)
        gated = elementwise(builder, "PROD", x, sigmoid.get_output(0))
        branch = elementwise(builder, "PROD", gated, elementwise(builder, "MIN", x, half))
        if i == 0:
            builder.add_output("first", branch)
        x = elementwise(builder, "SUM", x, branch)
    builder.add_output("y", x)
    builder.add_profile({"x": [(1, WIDTH), (8, WIDTH), (32, WIDTH)]})
    return builder


def use_swiglu(network):
    graph.replace_all(network, "swiglu", kernels.load("swiglu"))


def swap_its_inputs(network):
    own = graph.Graph(network)
    for match in own.find("swiglu"):
        inputs = list(match.inputs.values())[::-1]
        own.replace(kernel=kernels.load("swiglu"), inputs=inputs, outputs=match.outputs)


def wiring(network):
    index = NetworkIndex(network)
    live = sorted(index.live_nodes(), key=lambda node: node.index)
    outputs = [(each.name, each.dtype) for each in network_outputs(network)]
    return outputs, [(node.name, [each.name for each in node.inputs]) for node in live]


@pytest.mark.parametrize(("count", "built"), [(2, 2), (7, 2)])
def test_only_two_blocks_are_built_and_the_change_is_undone(count, built, monkeypatch):
    tried, builder = let_swaps_gain(monkeypatch, builds=True), blocks(count)
    before, own = wiring(builder.network), graph.Graph(builder.network)
    changes = [lambda _: None, use_swiglu, use_swiglu]
    nothing, first, second = own.measure_changes(changes, optimization_level=0)
    assert nothing is None and first is second and len(first.layers) == count
    assert tried == [{"swiglu": built}, {}]
    assert wiring(builder.network) == before and not own.kernel_layers()
    assert len(own.replace_all("swiglu", kernels.load("swiglu"))) == count
    builder.build()


def test_changes_that_differ_only_in_their_wiring_are_each_tried(monkeypatch):
    let_swaps_gain(monkeypatch)
    first, second = graph.Graph(blocks(3).network).measure_changes([use_swiglu, swap_its_inputs])
    assert first is not second


def test_an_output_of_a_block_that_is_left_out_gets_its_name_back(monkeypatch):
    let_swaps_gain(monkeypatch, builds=True)
    builder = blocks(5)
    builder.add_output("last", graph.Graph(builder.network).find("swiglu")[-1].outputs[0])
    graph.Graph(builder.network).measure_changes([use_swiglu], optimization_level=0)
    names = [each.name for node in NetworkIndex(builder.network).nodes for each in node.outputs]
    assert "last" in names and len(set(names)) == len(names)
    assert [each.name for each in network_outputs(builder.network)] == ["first", "y", "last"]
    builder.build()


def test_a_change_that_raises_is_undone():
    def fail(network):
        use_swiglu(network)
        raise KeyError("mine")

    builder = blocks(3)
    before = wiring(builder.network)
    with pytest.raises(KeyError, match="mine"):
        graph.Graph(builder.network).measure_changes([fail])
    assert wiring(builder.network) == before


def test_a_network_with_no_profile_is_refused():
    builder = new_builder()
    builder.add_output("y", builder.add_input("x", "fp16", [-1, WIDTH]))
    with pytest.raises(GraphError, match="call add_profile first"):
        graph.Graph(builder.network).measure_changes([use_swiglu])


def test_a_cache_spares_the_trial_of_the_same_network_alone(tmp_path, monkeypatch):
    tried, cache = let_swaps_gain(monkeypatch), tmp_path / "tuning.json"
    monkeypatch.setattr(Tuner, "_can_measure", lambda tuner: tuner._measure is not False)

    def trials(count=3, level=0, gpu="GPU A", **options):
        tried.clear()
        tuner = Tuner(cache, gpu=gpu, **options)
        own = graph.Graph(blocks(count).network)
        (result,) = own.measure_changes([use_swiglu], optimization_level=level, tuner=tuner)
        assert result.measurements[0].kernel_us == 999 - count
        return len(tried)

    assert trials(measure=False) == 2 and not cache.exists()
    assert [trials(), trials(), trials(measure=False)] == [2, 0, 0]
    assert [trials(count=4), trials(level=1), trials(gpu="GPU B"), trials(retune=True)] == [2] * 4
    assert len(read_contents(cache).trials) == 4


def test_stored_trials_open():
    (trial,) = read_contents(FIXTURES / "tuning_v1_trials.json").trials
    assert (trial.kernel, trial.measurements[0].shapes) == ("trtmc.swiglu", {"x": [8, 64]})
    shown = command("inspect", FIXTURES / "tuning_v1_trials.json").stdout
    assert shown == "A trial of trtmc.swiglu on GPU A: 7.2 us against 9.5\n"


def test_times_and_a_wrong_change(rng):
    need_gpu()
    builder = blocks(5)
    own = graph.Graph(builder.network)
    right, wrong = own.measure_changes([use_swiglu, swap_its_inputs], optimization_level=0)
    assert [each.shapes for each in right.measurements] == [{"x": (n, WIDTH)} for n in (1, 8, 32)]
    assert all(m.error < 2e-3 and m.kernel_us > 0 < m.layers_us for m in right.measurements)
    assert "its result is off by" in wrong.failure
    expected = x = rng.uniform(-2, 1, (8, WIDTH)).astype(np.float16)
    for _ in range(5):
        expected = expected + expected / (1 + np.exp(-expected)) * np.minimum(expected, 0.5)
    found = load(builder).run({"x": x})
    assert list(found) == ["first", "y"]
    np.testing.assert_allclose(found["y"], expected, rtol=2e-2, atol=2e-2)
