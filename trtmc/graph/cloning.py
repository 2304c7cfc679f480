"""Copies layers from one network into another."""

import inspect
from collections.abc import Callable
from typing import Any

from trtmc._base.dtypes import DType
from trtmc._tensorrt.adapter import tensorrt_of
from trtmc.errors import GraphError


def _weights(network: Any, *weights: Any) -> list[Any]:
    return list(map(tensorrt_of(network).read_weights, weights))


# How to add a layer like `old`, given its inputs. Its other settings are copied afterwards.
_ADD: dict[str, Callable[[Any, Any, list[Any]], Any]] = {
    "ACTIVATION": lambda net, old, x: net.add_activation(x[0], old.type),
    "CAST": lambda net, old, x: net.add_cast(x[0], old.to_type),
    "CONCATENATION": lambda net, old, x: net.add_concatenation(x),
    "CONSTANT": lambda net, old, x: net.add_constant(old.shape, *_weights(net, old.weights)),
    "CONVOLUTION": lambda net, old, x: net.add_convolution_nd(
        x[0], old.num_output_maps, old.kernel_size_nd, *_weights(net, old.kernel, old.bias)
    ),
    "CUMULATIVE": lambda net, old, x: net.add_cumulative(*x, old.op, old.exclusive, old.reverse),
    "DECONVOLUTION": lambda net, old, x: net.add_deconvolution_nd(
        x[0], old.num_output_maps, old.kernel_size_nd, *_weights(net, old.kernel, old.bias)
    ),
    "EINSUM": lambda net, old, x: net.add_einsum(x, old.equation),
    "ELEMENTWISE": lambda net, old, x: net.add_elementwise(*x, old.op),
    "FILL": lambda net, old, x: net.add_fill(
        (1,), old.operation, *([old.to_type] if hasattr(old, "to_type") else [])
    ),
    "GATHER": lambda net, old, x: net.add_gather_v2(*x, old.mode),
    "GRID_SAMPLE": lambda net, old, x: net.add_grid_sample(*x),
    "IDENTITY": lambda net, old, x: net.add_identity(*x),
    "LRN": lambda net, old, x: net.add_lrn(*x, old.window_size, old.alpha, old.beta, old.k),
    "MATRIX_MULTIPLY": lambda net, old, x: net.add_matrix_multiply(x[0], old.op0, x[1], old.op1),
    "NORMALIZATION": lambda net, old, x: (
        net.add_normalization_v2 if getattr(old, "is_v2", False) else net.add_normalization
    )(*x, old.axes),
    "ONE_HOT": lambda net, old, x: net.add_one_hot(*x, old.axis),
    "PADDING": lambda net, old, x: net.add_padding_nd(*x, old.pre_padding_nd, old.post_padding_nd),
    "PARAMETRIC_RELU": lambda net, old, x: net.add_parametric_relu(*x),
    "POOLING": lambda net, old, x: net.add_pooling_nd(*x, old.type, old.window_size_nd),
    "REDUCE": lambda net, old, x: net.add_reduce(*x, old.op, old.axes, old.keep_dims),
    "RESIZE": lambda net, old, x: net.add_resize(x[0]),
    "SCALE": lambda net, old, x: net.add_scale_nd(
        *x, old.mode, *_weights(net, old.shift, old.scale, old.power), old.channel_axis
    ),
    "SCATTER": lambda net, old, x: net.add_scatter(*x, old.mode),
    "SELECT": lambda net, old, x: net.add_select(*x),
    "SHAPE": lambda net, old, x: net.add_shape(*x),
    "SHUFFLE": lambda net, old, x: net.add_shuffle(x[0]),
    "SLICE": lambda net, old, x: net.add_slice(x[0], (), (), ()),
    "SOFTMAX": lambda net, old, x: net.add_softmax(*x),
    "SQUEEZE": lambda net, old, x: net.add_squeeze(*x),
    "TOPK": lambda net, old, x: net.add_topk(x[0], old.op, max(old.k, 1), old.axes),
    "UNARY": lambda net, old, x: net.add_unary(*x, old.op),
    "UNSQUEEZE": lambda net, old, x: net.add_unsqueeze(*x),
}
# Settings that are given above, or that are another's older, two-dimensional form.
_SKIPPED = {"weights", "kernel", "bias", "shift", "scale", "power", "compute_precision"}
# Settings that an input takes the place of.
_INPUT_FOR = {
    "SHUFFLE": {"reshape_dims": 1},
    "SLICE": {"start": 1, "shape": 2, "stride": 3, "axes": 5},
    "RESIZE": {"shape": 1, "scales": 1},
    "FILL": {"shape": 0, "alpha": 1, "beta": 2},
    "TOPK": {"k": 1},
}


def _settings(layer: Any, kind: str, inputs: list[Any]) -> list[str]:
    own = vars(type(layer))
    given = {position for position, tensor in enumerate(inputs) if tensor is not None}
    return [
        name
        for name, member in own.items()
        if inspect.isdatadescriptor(member)
        and getattr(member, "fset", None)
        and name not in _SKIPPED
        and f"{name}_nd" not in own
        and _INPUT_FOR.get(kind, {}).get(name) not in given
    ]


def _comparable(value: Any) -> Any:
    """Dims that were never set have a negative length."""
    if hasattr(value, "__len__") and not isinstance(value, str):
        return [value[i] for i in range(value.__len__())] if value.__len__() >= 0 else None
    return value


def settings_of(layer: Any, kind: str, inputs: list[Any]) -> dict[str, Any]:
    """Returns a layer's settings but its weights, as values that can be compared."""
    return {name: _comparable(getattr(layer, name)) for name in _settings(layer, kind, inputs)}


def clone_layer(network: Any, old: Any, kind: str, inputs: list[Any], dtype: DType | None) -> Any:
    """Adds a copy of a layer to another network.

    `dtype` is that of its first output. The old network must outlive the new one.
    """
    tensorrt = tensorrt_of(network)
    if kind not in _ADD:
        raise GraphError(f"verify cannot copy {old.name!r}, a layer of the type {kind}")
    if kind == "IDENTITY" and dtype is not None:  # a weakly typed network casts with it
        return tensorrt.cast(network, inputs[0], dtype)
    new = _ADD[kind](network, old, inputs)
    if new is None:
        raise tensorrt.failure(f"could not copy the layer {old.name!r}")
    for position, tensor in enumerate(inputs):
        if tensor is not None and (position >= new.num_inputs or new.get_input(position) is None):
            new.set_input(position, tensor)
    for name in _settings(old, kind, inputs):
        value = getattr(old, name)
        if _comparable(value) not in (None, _comparable(getattr(new, name))):
            setattr(new, name, value)
    return new
