"""What the kernels compute, in fp32. `quantize_weights` also prepares B for an engine."""

import ml_dtypes
import numpy as np

BLOCK = 128
_E4M3_MAX = 448


def _to_e4m3(values: np.ndarray) -> np.ndarray:
    return np.clip(values, -_E4M3_MAX, _E4M3_MAX).astype(ml_dtypes.float8_e4m3fn)


def _for_each_entry(scale: np.ndarray | None) -> np.ndarray:
    return np.reshape(np.float32(1) if scale is None else scale, (-1, 1, 1))


def _spread(scales: np.ndarray, shape: tuple[int, ...], rows: int) -> np.ndarray:
    """From a value for each block of `rows` x 128 to one for each element."""
    return scales.repeat(rows, 1).repeat(BLOCK, 2)[:, : shape[1], : shape[2]]


def _by_blocks(x: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = x.astype(np.float32)
    amax = np.maximum.reduceat(np.abs(x), range(0, x.shape[2], BLOCK), axis=2)
    amax = np.maximum.reduceat(amax, range(0, x.shape[1], rows), axis=1)
    scales = np.maximum(amax, np.float32(1e-30)) / np.float32(_E4M3_MAX)
    return _to_e4m3(x * _spread(1 / scales, x.shape, rows)), scales


def quantize(x: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return _to_e4m3(x.astype(np.float32) * (1 / _for_each_entry(scale)))


def quantize_blocks(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    q, scales = _by_blocks(x, 1)
    return q, np.ascontiguousarray(scales.swapaxes(1, 2))


def quantize_weights(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns `b` and `b_block_scales`."""
    return _by_blocks(weights, BLOCK)


def dequantize_blocks(q: np.ndarray, block_scales: np.ndarray) -> np.ndarray:
    return q.astype(np.float32) * _spread(block_scales.swapaxes(1, 2), q.shape, 1)


def batched_gemm(
    a: np.ndarray,
    b: np.ndarray,
    a_scale: np.ndarray | None = None,
    b_scale: np.ndarray | None = None,
    a_block_scales: np.ndarray | None = None,
    b_block_scales: np.ndarray | None = None,
    valid_rows: np.ndarray | None = None,
    c_scale: np.ndarray | None = None,
) -> np.ndarray:
    a = a.astype(np.float32) * _for_each_entry(a_scale)
    b = b.astype(np.float32) * _for_each_entry(b_scale)
    if a_block_scales is not None and b_block_scales is not None:
        a, b = dequantize_blocks(a, a_block_scales), b * _spread(b_block_scales, b.shape, BLOCK)
    if valid_rows is not None:
        a = np.where(np.arange(a.shape[1])[:, None] < valid_rows[:, None, None], a, 0)
    return a @ b.swapaxes(1, 2) / _for_each_entry(c_scale)


def experts(
    a: np.ndarray,
    b: np.ndarray,
    a_block_scales: np.ndarray,
    b_block_scales: np.ndarray,
    ends: np.ndarray,
) -> np.ndarray:
    rows = dequantize_blocks(a[None], a_block_scales[None])[0]
    weights = b.astype(np.float32) * _spread(b_block_scales, b.shape, BLOCK)
    c, start = np.zeros((len(a), b.shape[1]), np.float32), 0
    for own, end in zip(weights, np.maximum.accumulate(np.maximum(ends, 0)), strict=True):
        c[start:end], start = rows[start:end] @ own.T, end
    return c


def experts_swiglu(*operands: np.ndarray, **named: np.ndarray) -> np.ndarray:
    """Takes what `experts` does. Returns `c` before it is quantized."""
    gate, up = np.split(experts(*operands, **named), 2, axis=1)
    return gate / (1 + np.exp(-gate)) * up
