"""Computes a network of TensorRT's own layers in NumPy. It shows what a family asks for, with no
GPU, and nothing of what TensorRT makes of that.
"""

import numpy as np

from trtmc._base.dtypes import parse_dtype
from trtmc._tensorrt.tracked_network import track
from trtmc.graph.view import NetworkView

_FUNCTIONS = {"SUM": np.add, "PROD": np.multiply, "DIV": np.divide, "GREATER": np.greater}
_FUNCTIONS |= {"OR": np.logical_or, "NEG": np.negative, "SQRT": np.sqrt, "AVG": np.mean}
_FUNCTIONS |= {"SIGMOID": lambda x: 1 / (1 + np.exp(-x))}


def _shuffle(layer, x, shape=None):
    x = x.transpose(list(layer.first_transpose)[: x.ndim])
    sizes = layer.reshape_dims if shape is None else shape
    x = x.reshape([size or x.shape[axis] for axis, size in enumerate(sizes)])
    return x.transpose(list(layer.second_transpose)[: x.ndim])


def _scatter(layer, x, indices, updates):
    np.put_along_axis(x := x.copy(), indices, updates, layer.axis)
    return x


def _matmul(layer, a, b):
    return a @ (b.swapaxes(-1, -2) if layer.op1.name == "TRANSPOSE" else b)


def _softmax(layer, x):
    axis = layer.axes.bit_length() - 1
    return np.exp(x - np.logaddexp.reduce(x, axis, keepdims=True))


def _reduce(layer, x):
    return _FUNCTIONS[layer.op.name](x, layer.axes.bit_length() - 1, keepdims=layer.keep_dims)


_LAYERS = {
    "ACTIVATION": lambda layer, x: _FUNCTIONS[layer.type.name](x),
    "CAST": lambda layer, x: x.astype(parse_dtype(layer.to_type).numpy),
    "CONCATENATION": lambda layer, *x: np.concatenate(x, layer.axis),
    "ELEMENTWISE": lambda layer, *x: _FUNCTIONS[layer.op.name](*x),
    "GATHER": lambda layer, x, indices: x.take(indices, layer.axis),
    "MATRIX_MULTIPLY": _matmul,
    "REDUCE": _reduce,
    "SCATTER": _scatter,
    "SELECT": lambda _, *x: np.where(*x),
    "SHAPE": lambda _, x: np.array(x.shape),
    "SHUFFLE": _shuffle,
    "SOFTMAX": _softmax,
    "UNARY": lambda layer, x: _FUNCTIONS[layer.op.name](x),
}


def evaluate(network, inputs):
    """Returns every tensor by its name. An input that is not given is zeros."""
    view = NetworkView(track(network))
    view.catch_up()
    values = {x.name: np.zeros(np.abs(x.shape), "f") for x in view.inputs()} | inputs
    for node in view.in_order(view.nodes):
        if node.kind == "CONSTANT":
            result = view.weights(node)
        else:
            result = _LAYERS[node.kind](view.typed(node), *(values[x.name] for x in node.inputs))
        values[node.outputs[0].name] = result
    return values
