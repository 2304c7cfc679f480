"""What the kernel computes."""

import math

import numpy as np


def gelu(x: np.ndarray, approximate: bool = False) -> np.ndarray:
    if approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * np.vectorize(math.erfc, [float])(-x / math.sqrt(2))


def bias_gelu(x: np.ndarray, bias: np.ndarray, approximate: bool = False) -> np.ndarray:
    return gelu(x.astype(np.float64) + bias.astype(np.float64), approximate)
