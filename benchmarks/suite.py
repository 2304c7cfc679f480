"""Runs the benchmarks, writes their results as JSON, and draws the README's chart.

All parts first build and compile side by side. Then each is timed alone.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from absl import app, flags

import trtmc
from benchmarks.libraries import ROOT
from benchmarks.report import Settings
from trtmc._base.files import atomic_write
from trtmc._base.workers import worker_command
from trtmc._cuda import device

WITH_TENSORRT = (
    "models",
    "large_models",
    "onnx_models",
    "encoders",
    "accuracy",
    "family_accuracy",
    "dispatch",
    "tensorrt_layers",
    "residual_add",
)
WITH_TORCH = (
    "torch_compile",
    "attention",
    "prefill_attention",
    "gemm",
    "transformers_compiled",
    "fp8_gemm",
    "experts",
    "tuner",
)
WITHOUT_GPU = ("surgery", "compiling")
PARTS = (*WITH_TENSORRT, *WITH_TORCH, *WITHOUT_GPU)
_CHARTED = {"large_models", "encoders"}

flags.DEFINE_string("output", "benchmarks.json", "The results.")
flags.DEFINE_string(
    "chart", None, "An .svg file to draw, from the parts large_models and encoders."
)
flags.DEFINE_list("parts", [*WITH_TENSORRT, *WITH_TORCH], f"Any of {', '.join(PARTS)}.")
flags.DEFINE_string("installed_python", "python3", "For `compiling`: one with trtmc[cuda].")
flags.DEFINE_string(
    "torch_python", "python3", "A Python with torch, transformers and trtmc's dependencies."
)
flags.DEFINE_string("gpt2", "openai-community/gpt2", "Its name or folder.")
flags.DEFINE_string("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct", "Its name or folder.")
flags.DEFINE_integer("layers", None, "Times only a model's first layers, which builds sooner.")
flags.DEFINE_integer("optimization_level", None, "TensorRT's. Any but its default is no baseline.")
flags.DEFINE_string("folder", None, "Keeps the bundles and the logs.")
flags.DEFINE_bool("reuse", False, "Builds no bundle that --folder has already.")
flags.DEFINE_list("models", ["gpt2", "smollm2"], "Those to build.")
flags.DEFINE_list("batches", ["1", "8"], "Those at which the models are timed.")
flags.DEFINE_list("encoder_batches", ["1", "8", "32"], "The same for the encoders.")
flags.DEFINE_list("large_models", ["Llama-3.2-1B", "Llama-3.1-8B"], "The shapes of that part.")
FLAGS = flags.FLAGS


def _start(name: str, folder: Path) -> subprocess.Popen[bytes]:
    names = {each.name for each in dataclasses.fields(Settings)} - {"part", "folder"}
    settings = {each: getattr(FLAGS, each) for each in names} | {
        "part": name,
        "folder": str(folder),
    }
    python, path = sys.executable, [Path(each).absolute() for each in sys.path]
    if name in WITH_TORCH:
        python, path = FLAGS.torch_python, [ROOT, ROOT / "kernels/site"]
    (folder / f"{name}.ready").unlink(missing_ok=True)
    with open(folder / f"{name}.log", "w") as log:
        return subprocess.Popen(
            [python, *worker_command("benchmarks.part", json.dumps(settings))[1:]],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        )


def _run(folder: Path) -> dict[str, Any]:
    results: dict[str, Any] = {"trtmc": trtmc.__version__}
    if not device.why_no_gpu():
        results |= {"gpu": device.describe_gpu().name, "driver": device.driver_version()}
    results["optimization_level"] = FLAGS.optimization_level
    processes = {name: _start(name, folder) for name in FLAGS.parts}
    while any(
        p.poll() is None and not (folder / f"{n}.ready").exists() for n, p in processes.items()
    ):
        time.sleep(0.5)
    for name, process in processes.items():
        process.communicate(b"\n")
        if process.returncode:
            print(f"{name} failed:\n{(folder / f'{name}.log').read_text()[-2000:]}", flush=True)
            continue
        results[name] = json.loads((folder / f"{name}.json").read_text())
        print(name, json.dumps(results[name]["summary"], indent=1), flush=True)
        with atomic_write(FLAGS.output) as file:
            file.write(json.dumps(results, indent=1).encode())
    return results


def main(_: list[str]) -> str | int:
    if unknown := set(FLAGS.parts) - set(PARTS):
        raise app.UsageError(f"there is no part {min(unknown)}, only {', '.join(PARTS)}")
    if set(FLAGS.parts) - set(WITHOUT_GPU) and (cause := device.why_no_gpu()):
        return f"The benchmarks need a GPU, and {cause}"
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(FLAGS.folder or scratch).absolute()).mkdir(parents=True, exist_ok=True)
        results = _run(folder)
    if FLAGS.chart and results.keys() >= _CHARTED:
        from benchmarks.chart import draw_chart

        draw_chart(results, FLAGS.chart)
    elif FLAGS.chart:
        print(f"No chart is drawn, since it needs the parts {' and '.join(sorted(_CHARTED))}")
    failed = [name for name in FLAGS.parts if name not in results or results[name]["failed"]]
    return f"These parts failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    app.run(main)
