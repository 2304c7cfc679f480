"""BERT-base and ViT-base with --optimize, beside stock TensorRT and torch.compile."""

import concurrent.futures
import itertools
import json
import os
import subprocess
from pathlib import Path

from benchmarks.libraries import ROOT
from benchmarks.onnx_engines import build_both, export, measure_both
from benchmarks.report import Report, Row, Settings
from benchmarks.timing import ratio_of

MODELS = ("bert", "vit")
MAX_ERROR_RATIO = 1.5
_Prepared = tuple[Path, Path, "subprocess.Popen[str]"]


def _prepare(settings: Settings, name: str, batch: int) -> _Prepared:
    """Returns the stock plan, the bundle, and the process that has the compiled model."""
    model = export(settings, name, batch)
    arguments = [name, str(batch), str(model.with_suffix(".npz"))]
    peer = subprocess.Popen(
        [settings.torch_python, "-m", "benchmarks.compiled_encoder", *arguments],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    paths = build_both(settings, model, "--optimize")
    if not (peer.stdout and peer.stdout.readline()):
        raise RuntimeError(f"torch.compile failed on {name}")
    return *paths, peer


def _measure(name: str, batch: int, prepared: _Prepared) -> Row:
    plan, bundle, peer = prepared
    row: Row = measure_both(name, plan, bundle) | {"batch": batch}
    row["us"] |= json.loads(peer.communicate("\n")[0])
    return row | {"speed_ratio": ratio_of(row["us"])}


def run(settings: Settings) -> Report:
    cases = list(itertools.product(MODELS, map(int, settings.encoder_batches)))
    with concurrent.futures.ThreadPoolExecutor(len(cases)) as pool:
        prepared = list(pool.map(lambda case: _prepare(settings, *case), cases))
    settings.wait_for_quiet()
    rows = [_measure(*case, own) for case, own in zip(cases, prepared, strict=True)]
    summary = {
        f"{row['model']}, batch {row['batch']}, {key}": row[key]
        for row in rows
        for key in ("speed_ratio", "error_ratio")
    }
    is_met = all(row["speed_ratio"] >= 1 and row["error_ratio"] <= MAX_ERROR_RATIO for row in rows)
    return Report(summary, rows, failed=not is_met)
