"""The kernels that come with trtmc, and the transform that applies them."""

from trtmc.byok.shipped import load, names
from trtmc.kernels.decisions import Decision
from trtmc.kernels.optimizer import optimize

__all__ = ["Decision", "load", "names", "optimize"]
