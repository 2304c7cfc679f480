"""What the kernel computes. `run` is the same as matvec's, and `qkv_deferred` is three of one."""

import numpy as np

from kernels.matvec.reference import matvec

matmul = matvec
GROUP = 32


def moments_of(x: np.ndarray, count: int = 2, eps: float = 1e-5) -> np.ndarray:
    """Returns each group's mean, if `count` is 2, and its mean square plus `eps`."""
    groups = x.astype(float).reshape(*x.shape[:-1], -1, GROUP)
    return np.stack([groups.mean(-1), np.square(groups).mean(-1) + eps][-count:], -1)


def _mean_and_deviation(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    whole = moments.astype(float).mean(-2)
    mean = whole[..., :-1].sum(-1, keepdims=True)
    return mean, np.sqrt(whole[..., -1:] - mean**2)


def run_deferred(
    x: np.ndarray,
    moments: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None = None,
    up_weight: np.ndarray | None = None,
    activation: str = "none",
) -> np.ndarray:
    scaled = x.astype(float) / _mean_and_deviation(moments)[1]
    return matvec(scaled, weight, bias, up_weight=up_weight, activation=activation)


def post_norm(
    x: np.ndarray,
    weight: np.ndarray,
    residual: np.ndarray,
    bias: np.ndarray | None = None,
    residual_moments: np.ndarray | None = None,
    residual_weight: np.ndarray | None = None,
    eps: float = 1e-5,
) -> tuple[np.ndarray, np.ndarray]:
    if residual_moments is not None:
        mean, deviation = _mean_and_deviation(residual_moments)
        residual = (residual.astype(float) - mean) / deviation
    if residual_weight is not None:
        residual = residual.astype(float) * residual_weight.astype(float)
    y = matvec(x, weight, bias, residual)
    return y, moments_of(y, 2, eps)


def pre_norm(
    x: np.ndarray,
    weight: np.ndarray,
    residual: np.ndarray,
    bias: np.ndarray | None = None,
    norm_weight: np.ndarray | None = None,
    eps: float = 1e-5,
    count: int = 2,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    y = matvec(x, weight, bias, residual)
    typical = np.sqrt(np.square(residual[..., :16].astype(float)).mean(-1, keepdims=True))
    gain = 1 / np.maximum(4, 64 * typical)
    moments = moments_of(gain * y, count, 0)
    moments[..., -1] += gain**2 * eps
    return y, moments, gain * y * (1 if norm_weight is None else norm_weight.astype(float))
