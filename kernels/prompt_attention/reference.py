"""What the kernel computes: decode_attention, for each token of the sequences."""

import numpy as np

from kernels.decode_attention.reference import decode_attention


def prompt_attention(
    q: np.ndarray,
    k_cache: np.ndarray,
    v_cache: np.ndarray,
    positions: np.ndarray,
    scale: float | None = None,
    window: int = 0,
) -> np.ndarray:
    tokens = zip(q.reshape(*positions.shape, -1).swapaxes(0, 1), positions.T, strict=True)
    rows = [decode_attention(own, k_cache, v_cache, at, scale, window) for own, at in tokens]
    return np.stack(rows, 1).reshape(q.shape)
