"""What the kernel computes."""

import numpy as np


def silu(x: np.ndarray) -> np.ndarray:
    return x / 2 * (1 + np.tanh(x / 2))


def swiglu(gate: np.ndarray, up: np.ndarray) -> np.ndarray:
    return silu(gate.astype(np.float64)) * up.astype(np.float64)
