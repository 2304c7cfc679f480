"""Decode attention beside each backend of scaled_dot_product_attention. It needs torch."""

import contextlib
import itertools
import warnings
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.models import bytes_per_second
from benchmarks.report import Report, Row, Settings
from benchmarks.timing import ratio_of, spreads
from benchmarks.torch_graphs import graphed
from trtmc import kernels
from trtmc._cuda import device, probes
from trtmc._cuda.timing import Work
from trtmc.autotune import Tuner
from trtmc.runtime import DeviceArray

# The query heads, the cache's heads, and their size.
MODELS = {"GPT-2": (12, 12, 64), "SmolLM2-135M": (9, 3, 64), "Llama-3-8B": (32, 8, 128)}
BATCHES, LENGTHS = (1, 8), (128, 2048, 8192)
BACKENDS = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION


def _prepare(model: str, batch: int, length: int) -> tuple[Any, ...]:
    queries, heads, size = MODELS[model]
    q = torch.randn(batch, queries, 1, size, device="cuda").half()
    k, v = torch.randn(2, batch, heads, length, size, device="cuda").half()

    def theirs(*tensors: Any) -> Any:
        return scaled_dot_product_attention(*tensors, enable_gqa=queries != heads)

    graphs = {}
    for backend in BACKENDS:
        with sdpa_kernel(backend), warnings.catch_warnings(), contextlib.suppress(RuntimeError):
            warnings.simplefilter("ignore")  # that of a backend which refuses these shapes
            graphs[backend.name] = graphed(lambda: theirs(q, k, v))
    return (q.view(batch, -1), k, v), graphs, theirs(q.float(), k.float(), v.float())


def _plain_read(size: int) -> Work:
    """Returns a kernel that does nothing but read that many bytes, which no attention can beat."""
    zeros = DeviceArray.empty((size,), "uint8")
    zeros.fill(0)
    graph = device.Graph(lambda stream: probes.read_all(zeros, stream))
    return lambda stream, _alive=zeros: graph.launch(stream)  # type: ignore[misc]


def _measure(tuner: Tuner, tensors: Any, graphs: dict[str, tuple[Work, Any]], exact: Any) -> Row:
    batch, heads, length, size = tensors[1].shape
    positions = np.full(batch, length - 1, np.int32)
    sizes = {"B": batch, "W": tensors[0].shape[1], "H": heads, "C": length, "D": size}
    kernel = tuner.tune(kernels.load("decode_attention"), positions=positions, **sizes)
    positions = torch.from_numpy(positions).cuda()
    graphs = graphs | {"trtmc": graphed(lambda: kernel(*tensors, positions))}
    for name, (replay, result) in graphs.items():
        replay(0)
        assert (result.reshape(exact.shape) - exact).norm() < 2e-3 * exact.norm(), name
    runs = {name: replay for name, (replay, _) in graphs.items()}
    times = spreads(runs | {"read": _plain_read(2 * tensors[1].nbytes)})
    read = times.pop("read")
    row = {"us": times, "ratio": ratio_of(times), "config": tuner.reports[-1].best}
    row |= {"read, us": read, "share of a read": read["median"] / times["trtmc"]["median"]}
    return row | {"bytes a second": 2e6 * tensors[1].nbytes / times["trtmc"]["median"]}


def run(settings: Settings) -> Report:
    cases = {each: _prepare(*each) for each in itertools.product(MODELS, BATCHES, LENGTHS)}
    settings.wait_for_quiet()
    with Tuner() as tuner:
        rows: list[Row] = [
            dict(zip(("model", "batch", "tokens"), case, strict=True)) | _measure(tuner, *prepared)
            for case, prepared in cases.items()
        ]
    lowest = {
        f"lowest ratio, batch {n}": min(r["ratio"] for r in rows if r["batch"] == n)
        for n in BATCHES
    }
    bandwidth = bytes_per_second()
    shares = {}
    for row in rows:
        if (row["batch"], row["tokens"]) == (BATCHES[-1], LENGTHS[-1]):
            lead = f"{row['model']}, largest cache, share of"
            shares[f"{lead} the bandwidth"] = row["bytes a second"] / bandwidth
            shares[f"{lead} a read"] = row["share of a read"]
    return Report(lowest | shares, rows)
