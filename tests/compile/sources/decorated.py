"""Triton kernels as packages publish them."""

import triton
import triton.language as tl
from triton import next_power_of_2


@triton.heuristics({"BLOCK": lambda args: next_power_of_2(args["n"])})
@triton.heuristics({"HAS_BIAS": lambda args: args["bias"] is not None})
@triton.jit
def softmax(x, bias, y, row_stride, step, n, BLOCK: tl.constexpr, HAS_BIAS: tl.constexpr):
    i = tl.arange(0, BLOCK)
    at = tl.program_id(0) * row_stride + i * step
    row = tl.load(x + at, i < n, other=-float("inf"))
    if HAS_BIAS:
        row += tl.load(bias + i, i < n, other=0)
    row = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, row / tl.sum(row, 0), i < n)


@triton.autotune(
    [
        triton.Config({"BLOCK": 64}, num_warps=2, num_stages=1),
        triton.Config({"BLOCK": 256}, num_warps=8, num_stages=2),
    ],
    key=["n"],
    reset_to_zero=["sums"],
)
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def add_up(x, sums, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    if EVEN:
        part = tl.load(x + tl.program_id(0) * n + i)
    else:
        part = tl.load(x + tl.program_id(0) * n + i, i < n, other=0)
    tl.atomic_add(sums + tl.program_id(0), tl.sum(part, 0))


@triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 128})], key=[])
@triton.jit
def scale(x, y, factor, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n) * factor, i < n)


@triton.jit
def row_max(x, y, N: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * N + i, i < N, other=-float("inf"))
    tl.store(y + tl.program_id(0), tl.max(row, 0))
