"""An ONNX export's two engines in fp16, trtmc's and stock TensorRT's, built and compared."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.report import Row, Settings
from benchmarks.timing import as_graph, ratio_of, spreads
from trtmc._base.workers import worker_command
from trtmc._bundle.bundle import Bundle
from trtmc._cuda import device
from trtmc._cuda.timing import Work
from trtmc._tensorrt.adapter import load_tensorrt
from trtmc._tensorrt.execution import Context, LoadedEngine
from trtmc.byok.shipped import load_if_shipped
from trtmc.runtime import DeviceArray


def export(settings: Settings, name: str, batch: int) -> Path:
    """Returns an ONNX file, which has its inputs and its true output in an .npz beside it."""
    model = settings.folder / f"{settings.part}-{name}-{batch}.onnx"
    if not (settings.reuse and model.exists()):
        script = Path(__file__).with_name("export_models.py")
        command: list[Any] = [settings.torch_python, script, name, str(batch), model]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": ""})
    return model


def build_both(settings: Settings, model: Path, *flags: str) -> tuple[Path, Path]:
    """Returns the stock plan's path, and that of the bundle that is built with the flags."""
    plan, bundle = model.with_suffix(".plan"), model.with_suffix(".bundle")
    commands: dict[Path, list[Any]] = {
        plan: ["benchmarks.stock_engine", model, plan],
        bundle: ["trtmc", "build", model, "-o", bundle, "--precision", "fp16", *flags],
    }
    if settings.optimization_level is not None:
        commands[plan] += [str(settings.optimization_level)]
        commands[bundle] += ["--optimization-level", str(settings.optimization_level)]
    builds = [
        subprocess.Popen(worker_command(*words))
        for path, words in commands.items()
        if not (settings.reuse and path.exists())
    ]
    statuses = [each.wait() for each in builds]
    if any(statuses):
        raise RuntimeError(f"an engine of {model} did not build")
    return plan, bundle


def _graph_and_error(plan: Any, arrays: Mapping[str, np.ndarray]) -> tuple[Work, float]:
    engine = LoadedEngine(load_tensorrt(), plan)
    context, output = Context(engine, 0), DeviceArray.empty(arrays["y"].shape, "fp32")
    for name, own in engine.inputs.items():
        context.bind(name, DeviceArray.from_numpy(arrays[name].astype(own.dtype.numpy)))
    context.bind("y", output)
    context.execute((stream := device.Stream()).handle)
    stream.synchronize()
    error = np.linalg.norm(output.numpy() - arrays["y"]) / np.linalg.norm(arrays["y"])
    return as_graph(context.execute), float(error)


def measure_both(name: str, plan: Path, path: Path) -> Row:
    arrays, bundle = np.load(plan.with_suffix(".npz")), Bundle(path)
    for kernel in bundle.manifest.kernels:
        load_if_shipped(kernel)
    plans = {"TensorRT": plan.read_bytes(), "trtmc": bundle.engine(0)}
    graphs, errors = {}, {}
    for side, each in plans.items():
        graphs[side], errors[side] = _graph_and_error(each, arrays)
    times = spreads(graphs, rounds=101, cold=False)
    sizes = {"TensorRT": plan.stat().st_size, "trtmc": path.stat().st_size}
    return {"model": name, "us": times, "bytes": sizes, "error": errors} | {
        "speed_ratio": ratio_of(times),
        "size_ratio": sizes["trtmc"] / sizes["TensorRT"],
        "error_ratio": errors["trtmc"] / errors["TensorRT"],
    }
