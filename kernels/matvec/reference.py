"""What the kernel computes. `qkv` is three of these, and `logits` one in fp32.

The normalized input has the weights' type, as between two layers.
"""

from collections.abc import Callable

import numpy as np

from kernels.add_norm.reference import rms_norm
from kernels.bias_gelu.reference import gelu
from kernels.layer_norm.reference import layer_norm
from kernels.swiglu.reference import silu

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "silu": silu,
    "gelu": gelu,
    "gelu_tanh": lambda x: gelu(x, approximate=True),
}


def matvec(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None = None,
    residual: np.ndarray | None = None,
    up_weight: np.ndarray | None = None,
    norm_weight: np.ndarray | None = None,
    norm_bias: np.ndarray | None = None,
    activation: str = "none",
    eps: float = 1e-5,
) -> np.ndarray:
    if norm_weight is not None and norm_bias is not None:
        x = layer_norm(x, norm_weight, norm_bias, eps).astype(weight.dtype)
    elif norm_weight is not None:
        x = rms_norm(x, norm_weight, eps).astype(weight.dtype)
    y = x.astype(float) @ weight.astype(float).T
    y = ACTIVATIONS[activation](y if bias is None else y + bias.astype(float))
    if up_weight is not None:
        y = y * (x.astype(float) @ up_weight.astype(float).T)
    return y if residual is None else y + residual.astype(float)
