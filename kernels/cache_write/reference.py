"""What the kernels compute. A token whose position is outside the cache is not written."""

import numpy as np


def cache_write(
    k: np.ndarray, v: np.ndarray, k_cache: np.ndarray, v_cache: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    _, heads, capacity, size = k_cache.shape
    entries, tokens = np.nonzero((positions >= 0) & (positions < capacity))
    results = k_cache.astype(np.float64), v_cache.astype(np.float64)
    for cache, new in zip(results, (k, v), strict=True):
        by_head = new.reshape(*positions.shape, heads, size)
        cache[entries, :, positions[entries, tokens]] = by_head[entries, tokens]
    return results


def rotary_cache_write(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    k_cache: np.ndarray,
    v_cache: np.ndarray,
    positions: np.ndarray,
    cos: np.ndarray,
    sin: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Value i of a head turns with value i + D / 2."""
    rows = positions.reshape(-1).clip(0, len(cos) - 1)
    turns = cos[rows, None].astype(np.float64) + 1j * sin[rows, None].astype(np.float64)

    def rotated(x: np.ndarray) -> np.ndarray:
        low, high = np.split(x.astype(np.float64).reshape(len(x), -1, k_cache.shape[3]), 2, -1)
        turned = (low + 1j * high) * turns
        return np.concatenate([turned.real, turned.imag], -1).reshape(x.shape)

    return rotated(q), *cache_write(rotated(k), v, k_cache, v_cache, positions)


def normed_cache_write(
    q: np.ndarray,
    k: np.ndarray,
    q_weight: np.ndarray,
    k_weight: np.ndarray,
    eps: float = 1e-6,
    **others: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """It is rotary_cache_write, after an RMSNorm on each head of the queries and the keys."""

    def normalized(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
        heads = x.astype(np.float64).reshape(-1, weight.size)
        roots = np.sqrt(np.square(heads).mean(-1, keepdims=True) + eps)
        return (heads / roots * weight.astype(np.float64)).reshape(x.shape)

    return rotary_cache_write(normalized(q, q_weight), normalized(k, k_weight), **others)
