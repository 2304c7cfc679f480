"""What the kernels compute. The norm is of the sum as it is stored."""

import numpy as np

from kernels.layer_norm.reference import layer_norm


def rms_norm(x: np.ndarray, weight: np.ndarray, eps: float = 1e-5) -> np.ndarray:
    x = x.astype(np.float64)
    return x / np.sqrt(np.square(x).mean(-1, keepdims=True) + eps) * weight.astype(np.float64)


def add_rms_norm(
    x: np.ndarray, residual: np.ndarray, weight: np.ndarray, eps: float = 1e-5
) -> tuple[np.ndarray, np.ndarray]:
    return rms_norm(x + residual, weight, eps), x + residual


def add_layer_norm(
    x: np.ndarray, residual: np.ndarray, weight: np.ndarray, bias: np.ndarray, eps: float = 1e-5
) -> tuple[np.ndarray, np.ndarray]:
    return layer_norm(x + residual, weight, bias, eps), x + residual
