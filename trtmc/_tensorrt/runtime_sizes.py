"""TensorRT's own layers for a size that is known only as the engine runs."""

from typing import Any

import numpy as np

from trtmc._base.dtypes import INT32, INT64, find_dtype
from trtmc._tensorrt.operands import add_constant
from trtmc._tensorrt.tracked_network import TrackedNetwork


def _flat(tracked: TrackedNetwork, tensor: Any) -> Any:
    layer = tracked.network.add_shuffle(tensor)
    layer.reshape_dims = (-1,)
    return layer.get_output(0)


def shape_tensor_length(tensor: Any, what: str) -> int:
    shape = tuple(tensor.shape)
    if find_dtype(tensor.dtype) not in (INT32, INT64) or len(shape) > 1:
        raise ValueError(f"{what} can be a shape tensor, which has integers and rank 0 or 1")
    return shape[0] if shape else 1


def add_extent(tracked: TrackedNetwork, sizes: Any, length: int) -> Any:
    """Returns an empty tensor whose other dimensions are a shape tensor's values."""
    network, dtype = tracked.network, find_dtype(sizes.dtype)
    assert dtype
    zero = add_constant(tracked, np.zeros(1, dtype.numpy), dtype, (1,)).get_output(0)
    shape = network.add_concatenation([zero, sizes if len(sizes.shape) else _flat(tracked, sizes)])
    zeros = (0,) * (length + 1)
    source = add_constant(tracked, np.zeros(1, np.int32), INT32, (1,) * len(zeros)).get_output(0)
    layer = network.add_slice(source, zeros, zeros, zeros)
    layer.set_input(2, shape.get_output(0))
    return layer.get_output(0)


def add_marked_indices(tracked: TrackedNetwork, mask: Any) -> Any:
    """Returns the indices of a vector's elements that are not 0."""
    return _flat(tracked, tracked.network.add_non_zero(mask).get_output(0))
