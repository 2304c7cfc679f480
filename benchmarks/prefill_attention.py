"""flash_attention beside cuDNN, through scaled_dot_product_attention. It needs torch."""

import itertools
import statistics
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.report import Report, Row, Settings
from benchmarks.timing import ratio_of, spreads
from benchmarks.torch_graphs import graphed
from trtmc import kernels
from trtmc.autotune import Tuner

# The query heads, those of the keys and values, and their size.
MODELS = {"BERT-base": (12, 12, 64), "Llama-3-8B": (32, 8, 128)}
# Each length, with its batch.
BATCHES = {128: 8, 512: 8, 2048: 1, 8192: 1}


def _attend(backend: SDPBackend, tensors: list[Any], causal: bool) -> Any:
    q, k, v = (each.transpose(1, 2) for each in tensors)
    with sdpa_kernel(backend):
        y = scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.shape != k.shape)
    return y.transpose(1, 2)


def _measure(tuner: Tuner, model: str, causal: bool, length: int) -> Row:
    (heads, shared, size), batch = MODELS[model], BATCHES[length]
    tensors = [
        torch.randn(batch, length, n, size, device="cuda").half() for n in (heads, shared, shared)
    ]
    wide = [each.float().repeat_interleave(heads // each.shape[2], 2) for each in tensors]
    exact = _attend(SDPBackend.EFFICIENT_ATTENTION, wide, causal)
    sizes = {"B": batch, "S": length, "K": length, "H": heads, "G": shared, "D": size}
    kernel = tuner.tune(kernels.load("flash_attention"), causal=causal, mask=None, **sizes)
    graphs = {
        "cuDNN": graphed(lambda: _attend(SDPBackend.CUDNN_ATTENTION, tensors, causal)),
        "trtmc": graphed(lambda: kernel(*tensors, causal=causal)),
    }
    for name, (replay, result) in graphs.items():
        replay(0)
        assert (result - exact).norm() < 1e-3 * exact.norm(), name
    times = spreads({name: replay for name, (replay, _) in graphs.items()})
    case = {"model": model, "causal": causal, "batch": batch, "tokens": length}
    return case | {"us": times, "ratio": ratio_of(times), "config": tuner.reports[-1].best}


def run(settings: Settings) -> Report:
    settings.wait_for_quiet()
    with Tuner() as tuner:
        rows = [
            _measure(tuner, *each) for each in itertools.product(MODELS, (False, True), BATCHES)
        ]
    ratios = [row["ratio"] for row in rows]
    return Report({"mean": statistics.geometric_mean(ratios), "lowest": min(ratios)}, rows)
