"""A layer of experts in FP8, beside one on torch._scaled_grouped_mm. It needs torch.

Both go from fp16 to fp16, with the same router. The peer has a scale for each row, which is all
that it takes, and torch.compile fuses the steps between its GEMMs.
"""

import functools
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import trtmc
from benchmarks.cublaslt import BLOCK, FP8
from benchmarks.libraries import COMBINE_TOKENS, DISPATCH_TOKENS
from benchmarks.report import Report, Row, Settings
from benchmarks.timing import ratio_of, spreads
from benchmarks.torch_graphs import graphed
from trtmc import kernels
from trtmc.autotune import Tuner

# The experts, how many each token has, the model's width, and an expert's.
MODELS = {"Qwen3-30B-A3B": (128, 8, 2048, 768), "Mixtral-8x7B": (8, 2, 4096, 14336)}
TOKENS = (16, 512, 4096)
_CHECKED_TOKENS = 8


@dataclass(frozen=True)
class Weights:
    top_k: int
    router: Any
    gate_up: Any
    down: Any


def _quantized(x: Any, axes: tuple[int, ...]) -> tuple[Any, Any]:
    scale = x.abs().amax(axes, keepdim=True).float().clamp(min=1e-30) / 448
    return (x / scale).to(FP8), scale.squeeze(axes)


def _by_blocks(weights: Any) -> tuple[Any, Any]:
    tiles = weights.unflatten(2, (-1, BLOCK)).unflatten(1, (-1, BLOCK))
    values, scales = _quantized(tiles, (2, 4))
    return values.view(weights.shape), scales


def _dispatch(x: Any, logits: Any, top_k: int) -> tuple[Any, ...]:
    best, chosen = logits.topk(top_k)
    experts, order = chosen.flatten().int().sort()
    each = torch.arange(logits.shape[1], device=x.device, dtype=torch.int32)
    ends = torch.searchsorted(experts, each, right=True, out_int32=True)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    return *_quantized(x[order // top_k], (1,)), ends, places.view_as(best), best.float().softmax(1)


def _swiglu(both: Any) -> tuple[Any, Any]:
    gate, up = both.float().chunk(2, dim=1)
    return _quantized(functional.silu(gate) * up, (1,))


def _combine(c: Any, places: Any, weights: Any) -> Any:
    return (c[places] * weights[..., None]).sum(1).half()


def _peer(model: Weights) -> Callable[[Any], Any]:
    steps = _dispatch, _swiglu, _combine
    dispatch, swiglu, combine = (torch.compile(each, dynamic=False) for each in steps)
    first, second = (_quantized(each, (2,)) for each in (model.gate_up, model.down))

    def multiply(a: Any, scales: Any, b: tuple[Any, Any], ends: Any) -> Any:
        return torch._scaled_grouped_mm(a, b[0].mT, scales, b[1], ends, out_dtype=torch.bfloat16)

    def layer(x: Any) -> Any:
        a, scales, ends, places, weights = dispatch(x, x @ model.router.T, model.top_k)
        inner, inner_scales = swiglu(multiply(a, scales, first, ends))
        return combine(multiply(inner, inner_scales, second, ends), places, weights)

    return layer


def _tuned(function: str, b: Any, rows: int, tuner: Tuner) -> trtmc.Kernel:
    sizes = dict(zip("GNK", b.shape, strict=True))
    ends = np.linspace(0, rows, len(b) + 1)[1:].astype(np.int32)
    own = {"T": "fp16"} if function == "experts" else {}
    return tuner.tune(kernels.load("fp8_batched_gemm", function), M=rows, ends=ends, **sizes, **own)


def _own(model: Weights, tokens: int, tuner: Tuner) -> Callable[[Any], Any]:
    dispatch, combine = map(trtmc.load_kernel, (DISPATCH_TOKENS, COMBINE_TOKENS))
    (gate_up, gate_up_scales), (down, down_scales) = map(_by_blocks, (model.gate_up, model.down))
    first = _tuned("experts_swiglu", gate_up, tokens * model.top_k, tuner)
    second = _tuned("experts", down, tokens * model.top_k, tuner)

    def layer(x: Any) -> Any:
        a, scales, ends, places, weights = dispatch(x, x @ model.router.T, top_k=model.top_k)
        inner, inner_scales = first(a, gate_up, scales, gate_up_scales, ends)
        c = second(inner, down, inner_scales, down_scales, ends, T="fp16")
        return combine(c, places, weights)

    return layer


def _unquantized(model: Weights, x: Any) -> Any:
    """Returns the result of the first few tokens."""
    best, chosen = (x @ model.router.T)[:_CHECKED_TOKENS].topk(model.top_k)
    rows = []
    for token, shares, experts in zip(x, best.float().softmax(1), chosen, strict=False):
        gate, up = (model.gate_up[experts] @ token).chunk(2, dim=1)
        results = model.down[experts] @ (functional.silu(gate) * up)[..., None]
        rows.append(shares @ results[..., 0].float())
    return torch.stack(rows)


def _random(*shape: int) -> Any:
    return torch.randn(shape, device="cuda", dtype=torch.float16) * shape[-1] ** -0.5


def _measure(model: Weights, x: Any, peer: Callable[[Any], Any], tuner: Tuner) -> Row:
    layers = {"_scaled_grouped_mm": peer, "trtmc": _own(model, len(x), tuner)}
    graphs = {name: graphed(functools.partial(layer, x)) for name, layer in layers.items()}
    exact, errors = _unquantized(model, x), {}
    for name, (replay, result) in graphs.items():
        replay(0)
        errors[name] = float((result[: len(exact)] - exact).norm() / exact.norm())
    assert max(errors.values()) < 0.08, errors
    times = spreads({name: replay for name, (replay, _) in graphs.items()})
    return {"tokens": len(x), "error": errors, "us": times, "ratio": ratio_of(times)}


def run(settings: Settings) -> Report:
    torch.manual_seed(0)
    cases = []
    for name, (experts, top_k, width, inner) in MODELS.items():
        matrices = (experts, width), (experts, 2 * inner, width), (experts, width, inner)
        model = Weights(top_k, *(_random(*shape) for shape in matrices))
        peer = _peer(model)
        for tokens in TOKENS:
            peer(x := torch.randn(tokens, width, device="cuda").half())  # which compiles it
            cases.append((name, model, x, peer))
    settings.wait_for_quiet()
    with Tuner() as tuner:
        rows: list[Row] = [
            {"model": name} | _measure(own, x, peer, tuner) for name, own, x, peer in cases
        ]
    ratios = [row["ratio"] for row in rows]
    return Report({"mean": statistics.geometric_mean(ratios), "lowest": min(ratios)}, rows)
