"""What the kernel computes."""

import numpy as np


def flash_attention(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    mask: np.ndarray | None = None,
    scale: float | None = None,
    causal: bool = False,
    window: int = 0,
) -> np.ndarray:
    """`mask` is that of `run`, or the bias of `biased`."""
    (_, queries, heads, size), keys = q.shape, k.shape[1]
    q, k, v = (
        x.astype(np.float32).repeat(heads // x.shape[2], 2).swapaxes(1, 2) for x in (q, k, v)
    )
    scores = q @ k.swapaxes(2, 3) * (size**-0.5 if scale is None else scale)
    if mask is not None:
        scores += (mask if mask.ndim == 4 else mask[:, None, None]).astype(np.float32)
    ahead = np.arange(keys) - np.arange(keys - queries, keys)[:, None]
    scores[..., (causal & (ahead > 0)) | ((window > 0) & (abs(ahead) >= window))] = -np.inf
    top = scores.max(-1, keepdims=True)
    weights = np.exp(scores - np.where(np.isneginf(top), 0, top))
    return (weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1)).swapaxes(1, 2)
