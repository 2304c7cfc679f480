"""The norm and activation kernels' cases, for each of their peers."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.report import Report, Row
from benchmarks.timing import as_graph, mean_spreads, ratio_of
from kernels.add_norm import reference as add_norm
from kernels.bias_gelu.reference import bias_gelu
from kernels.swiglu.reference import swiglu
from trtmc import Kernel, kernels
from trtmc._check.values import relative_errors
from trtmc._cuda import device
from trtmc._cuda.timing import Work
from trtmc.autotune import Tuner
from trtmc.runtime import DeviceArray

WIDTH, ROWS = 4096, (1, 256, 16384)
# Each one's kernel, its scalars, its matrices and vectors, and its reference.
CASES: dict[str, tuple[str, dict[str, Any], int, int, Callable[..., Any]]] = {
    "add_rms_norm": ("add_rms_norm", {}, 2, 1, add_norm.add_rms_norm),
    "add_layer_norm": ("add_layer_norm", {}, 2, 2, add_norm.add_layer_norm),
    "swiglu": ("swiglu", {}, 2, 0, swiglu),
    "bias_gelu": ("bias_gelu", {"approximate": False}, 1, 1, bias_gelu),
    "bias_gelu_tanh": ("bias_gelu", {"approximate": True}, 1, 1, bias_gelu),
}
_DISTINCT_ROWS = 16


@functools.cache
def _values(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=(_DISTINCT_ROWS, WIDTH)).astype(np.float16)


def placements(rows: int) -> range:
    """Where its buffers lie moves a short run by 5%, so each side runs on several sets."""
    return range(8 if rows < ROWS[-1] else 1)


def inputs_of(case: str, rows: int) -> list[np.ndarray]:
    _, _, matrices, vectors, _ = CASES[case]
    repeats = -(-rows // _DISTINCT_ROWS), 1
    return [np.tile(_values(i), repeats)[:rows] for i in range(matrices)] + [
        _values(9)[i] for i in range(vectors)
    ]


def check(case: str, rows: int, found: Sequence[np.ndarray]) -> None:
    """Compares the last rows of each output with the reference."""
    _, scalars, _, _, reference = CASES[case]
    expected = reference(*inputs_of(case, min(rows, _DISTINCT_ROWS)), **scalars)
    for own, wanted in zip(
        found, expected if isinstance(expected, tuple) else [expected], strict=True
    ):
        assert relative_errors(own[-len(wanted) :], wanted).max() < 2**-7, (case, rows)


def own_work(kernel: Kernel, case: str, rows: int) -> Work:
    """Returns the kernel's work on new buffers, checked and in a CUDA graph."""
    inputs = list(map(DeviceArray.from_numpy, inputs_of(case, rows)))
    out = [DeviceArray.empty((rows, WIDTH), "fp16") for _ in range(1 + ("norm" in case))]
    work = functools.partial(kernel, *inputs, **CASES[case][1], out=out)
    work()
    check(case, rows, [each.numpy() for each in out])
    return as_graph(lambda stream: work(stream=stream))


def _copy_work(case: str, rows: int) -> Work:
    """It moves as many bytes as the kernel."""
    size = (CASES[case][2] + 1 + ("norm" in case)) * rows * WIDTH
    ends = [DeviceArray.empty((size,), "uint8") for _ in range(2)]
    return lambda stream: device.copy(ends[0].pointer, ends[1].pointer, size, stream)


def measure(peers: Mapping[tuple[str, int], dict[str, list[Work]]], with_copy: bool) -> Report:
    """For each case and number of rows, `peers` has checked work for each placement."""
    rows_found = []
    with Tuner() as tuner:
        for (case, rows), peer in peers.items():
            name, scalars = CASES[case][:2]
            kernel = tuner.tune(kernels.load(name), R=rows, H=WIDTH, **scalars)
            runs = {"trtmc": [own_work(kernel, case, rows) for _ in placements(rows)]} | peer
            if with_copy and rows == ROWS[-1]:
                runs["copy"] = [_copy_work(case, rows)]
            times = mean_spreads(runs, rounds=101)
            row: Row = {"kernel": case, "rows": rows, "us": times, "config": tuner.reports[-1].best}
            row["ratio"] = ratio_of({n: t for n, t in times.items() if n != "copy"})
            if "copy" in times:
                row["of a copy"] = times["copy"]["median"] / times["trtmc"]["median"]
            rows_found.append(row)
    summary = {"lowest ratio": min(each["ratio"] for each in rows_found)}
    if with_copy:
        summary["lowest share of a copy"] = min(each.get("of a copy", 9) for each in rows_found)
    return Report(summary, rows_found)
