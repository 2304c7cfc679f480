"""trtmc, under the names of NVIDIA's TensorRT-Model-Connect."""

from trtmc import BuildRequest, build

__all__ = ["BuildRequest", "build"]
