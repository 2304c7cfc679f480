"""trtmc.byok, under the names of NVIDIA's TensorRT-Model-Connect."""

from trtmc.byok import add_kernel, load_byok_kernel

__all__ = ["add_kernel", "load_byok_kernel"]
