"""Both models with and without --optimize."""

import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np

import trtmc
from benchmarks.checkpoints import NEW_TOKENS, PROMPT_TOKENS, first_layers, random_prompts
from benchmarks.engine_jobs import build_bundles
from benchmarks.report import Report, Row, Settings
from benchmarks.timing import Spread, host_seconds, host_spreads, ratio_of, spreads
from trtmc._bundle.bundle import Bundle
from trtmc._cli.benchmark import decode_seconds
from trtmc._cuda import device
from trtmc.families import Checkpoint
from trtmc.runtime import DeviceArray
from trtmc.runtime.decoding import Decoding

SIDES, ROUNDS = ("TensorRT", "trtmc"), 11


def _requests(
    settings: Settings, folder: Path, model: str, batch: int, side: str
) -> tuple[trtmc.BuildRequest, trtmc.BuildRequest]:
    step = trtmc.BuildRequest(
        *(folder, settings.folder / f"{model}-{batch}-{side}.bundle"),
        precision="fp16",
        max_sequence_length=PROMPT_TOKENS + NEW_TOKENS,
        min_batch_size=batch,
        max_batch_size=batch,
        optimization_level=settings.optimization_level,
        optimize=side == "trtmc",
        fp32_accumulation=False if side == "TensorRT" else None,  # its fastest
    )
    # Where only the steps are timed, one quick engine fills the cache for both sides.
    quick: dict[str, Any] = {
        "output_path": settings.folder / f"{model}-prompt",
        "optimization_level": 0,
    }
    if batch == 1:
        return step, step
    return dataclasses.replace(step, optimize=False, **quick), step


def weight_bytes(folder: Path, layers: int) -> int:
    """Those that a step reads: the layers' and the head's, in fp16."""
    config = Checkpoint(folder).config
    if width := config.get("n_embd"):
        return 2 * width * (12 * width * layers + config["vocab_size"])
    width, shared = (
        config["hidden_size"],
        config["num_key_value_heads"] / config["num_attention_heads"],
    )
    rows = 2 * width * (1 + shared) + 3 * config["intermediate_size"]
    return int(2 * width * (rows * layers + config["vocab_size"]))


def bytes_per_second() -> float:
    ends = [DeviceArray.empty((1 << 29,), "uint8") for _ in range(2)]
    times = spreads({"copy": lambda on: device.copy(ends[0].pointer, ends[1].pointer, 1 << 29, on)})
    return 2e6 * (1 << 29) / times["copy"]["median"]


def _eager_prefill_microseconds(
    decodings: dict[str, Decoding], prompts: list[list[int]]
) -> dict[str, Spread]:
    """Times a prefill as the runtime runs it: with no graph, and on a new length each time."""
    skipped = {side: iter(range(31, -1, -1)) for side in SIDES}

    def prefill(side: str) -> None:
        first = next(skipped[side])
        decodings[side].prefill([each[first:] for each in prompts])
        decodings[side].stream.synchronize()

    def measure(side: str) -> float:
        return 1e6 * host_seconds(lambda: prefill(side))

    return host_spreads({side: functools.partial(measure, side) for side in SIDES}, rounds=31)


def _measure(decodings: dict[str, Decoding], batch: int, with_prefill: bool) -> Row:
    prompts = random_prompts(batch, PROMPT_TOKENS)
    logits = []
    for each in decodings.values():
        each.prefill(prompts)
        each.force_step([7] * batch, [PROMPT_TOKENS] * batch)
        logits.append(each.logits() - each.logits().mean(1, keepdims=True))
    difference = float(np.linalg.norm(logits[0] - logits[1]) / np.linalg.norm(logits[0]))
    if not difference < 0.05:
        return {"error": f"the two sides' logits differ by {difference}"}

    def tokens_per_second(side: str) -> float:
        return batch * (NEW_TOKENS - 1) / decode_seconds(decodings[side], prompts, NEW_TOKENS)

    rates = host_spreads(
        {side: functools.partial(tokens_per_second, side) for side in SIDES}, ROUNDS
    )
    if ungraphed := [side for side, each in decodings.items() if not each.is_graphed]:
        return {"error": f"the step of {' and '.join(ungraphed)} is no CUDA graph"}
    row: Row = {"tokens_per_second": rates}
    row["ratio"] = rates["trtmc"]["median"] / rates["TensorRT"]["median"]
    if with_prefill:
        works = [each.prefill_context.execute for each in decodings.values()]
        graphs = dict(zip(SIDES, device.graphed_alike(works), strict=True))
        row["prefill_in_graphs"] = list(graphs.values()) != works
        row["prefill_us"] = times = spreads(graphs, cold=False)
        row["prefill_ratio"] = ratio_of(times)
        row["eager_prefill_us"] = times = _eager_prefill_microseconds(decodings, prompts)
        row["eager_prefill_ratio"] = ratio_of(times)
    row["layers_us"] = {
        s: d.decode_context.layer_microseconds(d.stream.handle) for s, d in decodings.items()
    }
    return row | {"logit_difference": difference}


def run(settings: Settings) -> Report:
    cut = {model: first_layers(settings, model) for model in settings.models}
    cases = list(itertools.product(settings.models, map(int, settings.batches)))
    pairs = {
        (model, batch, side): _requests(settings, cut[model][0], model, batch, side)
        for side in SIDES
        for model, batch in cases
    }
    build_bundles(pairs.values(), settings.reuse)
    bundles = {key: Bundle(step.output_path) for key, (_, step) in pairs.items()}
    loaded = {
        key: Decoding(b, facts) for key, b in bundles.items() if (facts := b.manifest.decoder)
    }
    settings.wait_for_quiet()
    bandwidth, rows = bytes_per_second(), []
    summary: Row = {}
    for model, batch in cases:
        sides = {side: loaded[model, batch, side] for side in SIDES}
        row = _measure(sides, batch, batch == 1)
        floor = batch * bandwidth / weight_bytes(*cut[model])
        rows.append({"model": model, "layers": cut[model][1], "batch": batch, "floor": floor} | row)
        summary |= {
            f"{model}, batch {batch}, {n}": v
            for n, v in row.items()
            if n.endswith(("ratio", "error"))
        }
    return Report(summary, rows, failed=any("error" in each for each in rows))
