"""Llamas of 1B and 8B parameters with --optimize: their builds, and their speed beside PyTorch."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.checkpoints import NEW_TOKENS, PREFILL_LENGTHS, PROMPT_TOKENS, random_prompts
from benchmarks.libraries import ROOT
from benchmarks.models import bytes_per_second, weight_bytes
from benchmarks.report import Report, Row, Settings
from benchmarks.timing import Spread, as_graph, host_spreads, spreads
from trtmc._base.workers import worker_command
from trtmc._bundle.bundle import Bundle
from trtmc._cli.benchmark import decode_seconds
from trtmc.families import Checkpoint
from trtmc.runtime.decoding import Decoding


@dataclass(frozen=True)
class _Prepared:
    folder: Path
    peer: "subprocess.Popen[str]"
    builds: dict[int, Row]  # by the batch
    decodings: dict[int, Decoding]


def _bundle_path(folder: Path, batch: int) -> Path:
    return folder / f"{batch}.bundle"


def _build(folder: Path, batch: int) -> Row:
    path, start = _bundle_path(folder, batch), time.monotonic()
    words: list[Any] = ["trtmc", "build", folder, "-o", path, "--optimize"]
    words += ["--min-batch-size", str(batch), "--max-batch-size", str(batch)]
    process = subprocess.Popen(worker_command(*words))
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{path} did not build")
    weights = sum(each.stat().st_size for each in folder.glob("*.safetensors"))
    figures = {"seconds": time.monotonic() - start, "host GiB": usage.ru_maxrss / 2**20}
    return figures | {"size over the weights'": path.stat().st_size / weights}


def _load(folder: Path, batch: int) -> Decoding:
    bundle = Bundle(_bundle_path(folder, batch))
    assert bundle.manifest.decoder
    return Decoding(bundle, bundle.manifest.decoder)


def _prepare(settings: Settings, name: str) -> _Prepared:
    folder, python = settings.folder / name, settings.torch_python
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    if not (settings.reuse and (folder / "config.json").exists()):
        command = [python, "-m", "benchmarks.random_checkpoint", name, str(folder)]
        subprocess.run(command, check=True, env=environment)
    peer = subprocess.Popen(
        [python, "-m", "benchmarks.torch_decoder", str(folder), *settings.batches],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    builds = {batch: _build(folder, batch) for batch in map(int, settings.batches)}
    decodings = {batch: _load(folder, batch) for batch in builds}
    if not (peer.stdout and peer.stdout.readline()):
        raise RuntimeError(f"torch.compile failed on {name}")
    return _Prepared(folder, peer, builds, decodings)


def _own_times(folder: Path, batch: int, decoding: Decoding) -> dict[str, Spread]:
    expected = np.load(folder / "logits.npz")
    times: dict[str, Spread] = {}
    for length in PREFILL_LENGTHS:
        decoding.prefill(prompts := random_prompts(1, length))
        prefilled, right = decoding.logits()[0], expected[str(length)]
        if batch == 1:
            graph = as_graph(decoding.prefill_context.execute)
            times |= spreads({f"prefill {length}": graph}, cold=False)
        decoding.prefill([prompts[0][:-1]] * batch)
        decoding.force_step([prompts[0][-1]] * batch, [length - 1] * batch)
        for found in (prefilled, *decoding.logits()):
            assert np.linalg.norm(found - right) < 0.05 * np.linalg.norm(right), (batch, length)

    def step_microseconds() -> float:
        seconds = decode_seconds(decoding, random_prompts(batch, PROMPT_TOKENS), NEW_TOKENS)
        return 1e6 * seconds / (NEW_TOKENS - 1)

    return times | host_spreads({f"step {batch}": step_microseconds}, 7)


def _measure(name: str, prepared: _Prepared, bandwidth: float) -> list[Row]:
    own: dict[str, Spread] = {}
    for batch, decoding in prepared.decodings.items():
        own |= _own_times(prepared.folder, batch, decoding)
    theirs = json.loads(prepared.peer.communicate("\n")[0])
    layers = Checkpoint(prepared.folder).config["num_hidden_layers"]
    floor = 1e6 * weight_bytes(prepared.folder, layers) / bandwidth
    rows = [{"model": name, "case": f"build {n}"} | each for n, each in prepared.builds.items()]
    for case, times in own.items():
        row = {"model": name, "case": case, "us": {"trtmc": times, "torch.compile": theirs[case]}}
        rows.append(row | {"ratio": theirs[case]["median"] / times["median"]})
        if case.startswith("step"):
            rows[-1]["share of the bandwidth"] = floor / times["median"]
    return rows


def run(settings: Settings) -> Report:
    prepared = {name: _prepare(settings, name) for name in settings.large_models}
    settings.wait_for_quiet()
    bandwidth = bytes_per_second()
    rows = [row for name, own in prepared.items() for row in _measure(name, own, bandwidth)]
    summary = {
        f"{row['model']}, {row['case']}, {key}": value
        for row in rows
        for key, value in row.items()
        if isinstance(value, float)
    }
    return Report(summary, rows)
