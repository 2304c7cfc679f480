"""What a TvmFfiKernel layer costs, beside a minimal plugin that launches the same kernel."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import trtmc
from benchmarks.libraries import IDENTITY, MINIMAL_PLUGIN
from benchmarks.report import Report, Settings
from benchmarks.timing import Spread, host_seconds, host_spreads, ratio_of
from trtmc._cuda import device
from trtmc._cuda.timing import Work
from trtmc._tensorrt.adapter import load_tensorrt
from trtmc._tensorrt.execution import Context, LoadedEngine
from trtmc.runtime import DeviceArray

LAYERS, SIZE, ROUNDS = 200, 256, 1001


def _context(add_layer: Callable[[Any, Any], Any], kept: list[Any]) -> Context:
    builder = trtmc.EngineBuilder()
    x = builder.add_input("x", "fp32", [SIZE])
    for _ in range(LAYERS):
        x = add_layer(builder.network, x)
    builder.add_output("y", x)
    # For a plugin that is not trtmc's, `build` would have TensorRT 8.6 load cuBLAS.
    plan = load_tensorrt().build_plan(builder.network, builder.config) if kept else builder.build()
    context = Context(LoadedEngine(load_tensorrt(), plan), 0)
    values = np.random.default_rng(len(kept)).standard_normal(SIZE, np.float32)
    context.bind("x", DeviceArray.from_numpy(values))
    context.bind("y", y := DeviceArray.from_numpy(np.zeros_like(values)))
    context.execute((stream := device.Stream()).handle)
    stream.synchronize()
    np.testing.assert_array_equal(y.numpy(), values)
    return context


def _per_layer(runs: Mapping[str, Work]) -> dict[str, Spread]:
    """Times a layer in microseconds, by the host's clock, from the call until the GPU is done."""
    stream = device.Stream()

    def finish(work: Work) -> None:
        work(stream.handle)
        stream.synchronize()

    def measure(work: Work) -> float:
        return 1e6 * host_seconds(lambda: finish(work)) / LAYERS

    return host_spreads({name: functools.partial(measure, w) for name, w in runs.items()}, ROUNDS)


def run(settings: Settings) -> Report:
    trt = load_tensorrt().module
    kept: list[Any] = []
    if not trt.__version__.startswith("8."):
        return Report({"not measured": "the minimal plugin is for TensorRT 8.6"}, [])
    registry = trt.get_plugin_registry()
    assert registry.load_library(str(MINIMAL_PLUGIN))
    creator = registry.get_plugin_creator("Minimal", "1", "")

    def add_minimal(network: Any, x: Any) -> Any:
        kept.append(creator.create_plugin("minimal", trt.PluginFieldCollection([])))
        return network.add_plugin_v2([x], kept[-1]).get_output(0)

    ways: dict[str, Any] = {
        "trtmc": trtmc.load_kernel(IDENTITY).add_to,
        "minimal plugin": add_minimal,
    }
    eager = {name: _context(add, kept).execute for name, add in ways.items()}
    graphed = {name: device.Graph(work).launch for name, work in eager.items()}
    settings.wait_for_quiet()
    times = {"eager": _per_layer(eager), "CUDA graph": _per_layer(graphed)}
    summary = {f"cost, {launch}": 1 / ratio_of(each) for launch, each in times.items()}
    return Report(summary, [{"launch": launch, "us": each} for launch, each in times.items()])
