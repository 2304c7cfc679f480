"""The faster of matvec and matmul beside cuBLAS, through torch. It needs torch."""

import statistics
from typing import Any

import torch

from benchmarks.report import Report, Row, Settings
from benchmarks.timing import ratio_of, spreads
from benchmarks.torch_graphs import graphed
from trtmc import kernels
from trtmc.autotune import Tuner

# The weights [N, K] of a block: q, k and v as one, the output, and the two of the MLP.
MODELS = {
    "BERT-base": [(2304, 768), (768, 768), (3072, 768), (768, 3072)],
    "Llama-3.2-1B": [(3072, 2048), (2048, 2048), (16384, 2048), (2048, 8192)],
    "Llama-3.1-8B": [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)],
}
ROWS = (1, 16, 128, 1024, 4096)
_MATVEC_ROWS = 16


def _measure(tuner: Tuner, rows: int, weight: Any) -> Row:
    n, k = weight.shape
    x = torch.randn(rows, k, device="cuda").half()
    exact = x.float() @ weight.float().T
    absent = dict.fromkeys(("bias", "residual", "up_weight", "norm_weight", "norm_bias"))
    graphs, configs = {"cuBLAS": graphed(lambda: x @ weight.T)}, {}
    for name in ("matmul", "matvec")[: 1 + (rows <= _MATVEC_ROWS)]:
        kernel = tuner.tune(kernels.load(name), R=rows, N=n, K=k, **absent)
        graphs[name] = graphed(lambda kernel=kernel: kernel(x, weight))  # type: ignore[misc]
        configs[name] = tuner.reports[-1].best
    for name, (replay, result) in graphs.items():
        replay(0)
        assert (result - exact).norm() < 1e-3 * exact.norm(), name
    runs = {name: replay for name, (replay, _) in graphs.items()}
    trial = spreads({name: runs[name] for name in configs}, rounds=7)
    best = min(trial, key=lambda name: trial[name]["median"])
    times = spreads({"cuBLAS": runs["cuBLAS"], "trtmc": runs[best]})
    case = {"rows": rows, "n": n, "k": k, "kernel": best, "config": configs[best]}
    return case | {"us": times, "ratio": ratio_of(times)}


def run(settings: Settings) -> Report:
    settings.wait_for_quiet()
    found: list[Row] = []
    with Tuner() as tuner:
        for model, shapes in MODELS.items():
            for n, k in shapes:
                weight = (torch.randn(n, k, device="cuda") * k**-0.5).half()
                found += [{"model": model} | _measure(tuner, rows, weight) for rows in ROWS]
    ratios = [row["ratio"] for row in found]
    return Report({"mean": statistics.geometric_mean(ratios), "lowest": min(ratios)}, found)
