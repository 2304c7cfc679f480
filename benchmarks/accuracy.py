"""The whole models in fp16, with and without --optimize, against transformers in fp32."""

import itertools
import subprocess
from collections.abc import Mapping
from typing import Any

import trtmc
from benchmarks.divergence import LIMIT, OPTIMIZED_LIMIT, compare_bundle, verdict
from benchmarks.engine_jobs import build_bundles
from benchmarks.libraries import ROOT
from benchmarks.report import Report, Settings

# It gives up the limit for speed, so it is only reported.
_OPTED_OUT = "TensorRT, free to accumulate in fp16"
# Each side's limit, and its options.
SIDES: dict[str, tuple[float, dict[str, Any]]] = {
    "TensorRT": (LIMIT, {}),
    _OPTED_OUT: (LIMIT, {"fp32_accumulation": False}),
    "trtmc": (OPTIMIZED_LIMIT, {"optimize": True}),
}


def run_torch_script(settings: Settings, name: str, *arguments: object) -> None:
    command = [settings.torch_python, "-E", ROOT / "benchmarks" / name, *arguments]
    subprocess.run(list(map(str, command)), check=True)


def measure(settings: Settings, checkpoints: Mapping[str, str]) -> Report:
    """Builds and compares checkpoints, which are given by the names to report them under."""
    for model, checkpoint in checkpoints.items():
        run_torch_script(
            settings, "reference_logits.py", checkpoint, settings.folder / f"{model}.npz"
        )
    requests = {
        (model, side): trtmc.BuildRequest(
            checkpoints[model],
            settings.folder / f"{model}-whole-{side}.bundle",
            precision="fp16",
            max_sequence_length=1024,
            optimization_level=settings.optimization_level,
            **SIDES[side][1],
        )
        for model, side in itertools.product(checkpoints, SIDES)
    }
    build_bundles([(each, each) for each in requests.values()], settings.reuse)
    summary, rows = {}, []
    for (model, side), request in requests.items():
        own = compare_bundle(request.output_path, settings.folder / f"{model}.npz")
        summary[f"{model}, {side}"] = verdict(own, SIDES[side][0])
        rows += [{"model": model, "side": side} | each for each in own]
    held = [own for name, own in summary.items() if not name.endswith(_OPTED_OUT)]
    return Report(summary, rows, failed=not all(each["passes"] for each in held))


def run(settings: Settings) -> Report:
    return measure(settings, {model: getattr(settings, model) for model in settings.models})
