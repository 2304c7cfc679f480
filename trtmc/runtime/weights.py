"""A bundle's external weights on the GPU, where all its engines share them."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from trtmc._base.members import damaged
from trtmc._bundle.bundle import WEIGHTS, Bundle
from trtmc._cuda import device
from trtmc._cuda.device import DeviceArray
from trtmc._signature.call import TensorType
from trtmc._tensorrt.weight_inputs import weight_offset


def upload_weights(bundle: Bundle) -> DeviceArray:
    """Copies the weights straight from the file."""
    return DeviceArray.from_numpy(np.frombuffer(bundle.member(WEIGHTS), np.uint8))


def weight_inputs(
    bundle: Bundle, weights: DeviceArray, inputs: Mapping[str, TensorType]
) -> dict[str, DeviceArray]:
    """Returns those of an engine's inputs that are weights, each as its part of the whole."""
    found = {}
    for name, own in inputs.items():
        if (offset := weight_offset(name)) is not None:
            if offset + device.byte_size(own.shape, own.dtype) > weights.nbytes:
                raise damaged(bundle.path, f"its {WEIGHTS} ends before {name} does")
            found[name] = dataclasses.replace(
                weights, pointer=weights.pointer + offset, shape=own.shape, dtype=own.dtype
            )
    return found
