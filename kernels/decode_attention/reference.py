"""What the kernel computes: each query attends to the slots up to its position, or to none."""

import numpy as np


def decode_attention(
    q: np.ndarray,
    k_cache: np.ndarray,
    v_cache: np.ndarray,
    positions: np.ndarray,
    scale: float | None = None,
    window: int = 0,
) -> np.ndarray:
    _, heads, capacity, size = k_cache.shape
    y = np.zeros(q.shape)
    for entry, position in enumerate(positions.reshape(-1).tolist()):
        if position >= 0:
            end = min(position + 1, capacity)
            seen = slice(max(end - window, 0) if window else 0, end)
            keys, values = (c[entry, :, seen].astype(float) for c in (k_cache, v_cache))
            scores = q[entry].astype(float).reshape(heads, -1, size) @ keys.swapaxes(1, 2)
            scores *= size**-0.5 if scale is None else scale
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            y[entry] = (weights / weights.sum(-1, keepdims=True) @ values).reshape(-1)
    return y
