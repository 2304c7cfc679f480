"""A transformer's arithmetic in TensorRT's layers, each with a stable name."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trtmc._base.dtypes import BFLOAT16, FLOAT32, DType
from trtmc._tensorrt.operands import add_constant, add_input
from trtmc._tensorrt.tracked_network import track
from trtmc._tensorrt.weight_inputs import weight_input_name
from trtmc.families.weights import Weight, WeightFile, converted

Values = np.ndarray | Weight


class Layers:
    """Adds a transformer's steps to a network.

    Each method gives `name` to its last layer and to its result. Activations have rank 2.
    """

    def __init__(self, network: Any, dtype: DType, weights: WeightFile | None = None) -> None:
        self.network, self.dtype, self._weights = network, dtype, weights
        # By the identity of their values, which are held so that it lasts.
        self._weight_inputs: dict[int, tuple[Values, Any]] = {}
        self._tracked = track(network)
        self._tensorrt = self._tracked.tensorrt
        self.trt = self._tensorrt.module

    def named(self, name: str, layer: Any) -> Any:
        if layer is None:
            raise self._tensorrt.failure(f"could not add the layer {name}")
        layer.name = layer.get_output(0).name = name
        return layer.get_output(0)

    def constant(self, name: str, values: Any, dtype: DType | None = None) -> Any:
        """Adds a constant.

        With external weights, several values of the model's type become an input instead.

        Args:
            name: The name of the step's last layer, and of its result.
            values: An array, or what NumPy makes one of.
            dtype: By default, the model's.

        Returns:
            Its tensor.

        Raises:
            CheckpointError: If a value is not finite in that type.
        """
        values = values if isinstance(values, Weight) else np.asarray(values)
        if self._weights and dtype in (None, self.dtype) and math.prod(values.shape) > 1:
            return self._weight_input(name, values, values.shape)
        return self._fixed(name, values, dtype)

    def _fixed(self, name: str, values: Any, dtype: DType | None = None) -> Any:
        """Adds a constant that is always in the engine."""
        array = converted(name, values, dtype := dtype or self.dtype)
        return self.named(name, add_constant(self._tracked, array, dtype, array.shape))

    def _weight_input(self, name: str, values: Values, shape: tuple[int, ...]) -> Any:
        """The same values are the same input, so that a tied head is its embedding."""
        assert self._weights
        known = self._weight_inputs.get(id(values))
        if known is None or tuple(known[1].shape) != shape:
            own = weight_input_name(name, self._weights.place(name, values))
            known = values, add_input(self.network, own, self.dtype, shape)
            self._weight_inputs[id(values)] = known
        return known[1]

    def _row(self, name: str, values: Values) -> Any:
        """Adds a vector of weights as a matrix of one row."""
        if self._weights:
            return self._weight_input(name, values, (1, *values.shape))
        return self._fixed(name, np.asarray(values)[None])

    def cast(self, name: str, x: Any, source: DType, target: DType) -> Any:
        return (
            x
            if source == target
            else self.named(name, self._tensorrt.cast(self.network, x, target))
        )

    def combine(self, name: str, operation: str, a: Any, b: Any) -> Any:
        op = getattr(self.trt.ElementWiseOperation, operation)
        return self.named(name, self.network.add_elementwise(a, b, op))

    def add(self, name: str, a: Any, b: Any) -> Any:
        """Adds two tensors elementwise.

        Args:
            name: The name of the step's last layer, and of its result.
            a: A tensor.
            b: One of the same rank, which may be broadcast.

        Returns:
            Their sum.
        """
        return self.combine(name, "SUM", a, b)

    def multiply(self, name: str, a: Any, b: Any) -> Any:
        """Multiplies two tensors elementwise.

        Args:
            name: The name of the step's last layer, and of its result.
            a: A tensor.
            b: One of the same rank, which may be broadcast.

        Returns:
            Their product.
        """
        return self.combine(name, "PROD", a, b)

    def activate(self, name: str, function: str, x: Any) -> Any:
        kind = getattr(self.trt.ActivationType, function)
        return self.named(name, self.network.add_activation(x, kind))

    def matmul(self, name: str, a: Any, b: Any, transpose: bool = False) -> Any:
        how = self.trt.MatrixOperation
        second = how.TRANSPOSE if transpose else how.NONE
        return self.named(name, self.network.add_matrix_multiply(a, how.NONE, b, second))

    def gather(self, name: str, table: Any, indices: Any, axis: int = 0) -> Any:
        """Looks up entries of a table, as an embedding does.

        Args:
            name: The name of the step's last layer, and of its result.
            table: A tensor.
            indices: A tensor of integers.
            axis: The table's axis that they count along.

        Returns:
            The entries.
        """
        layer = self.network.add_gather(table, indices, axis)
        if layer is not None and any(table is each for _, each in self._weight_inputs.values()):
            # Left free, a builder may convert the whole table at each run.
            self._tensorrt.hold_to_type(self.network, layer, self.dtype)
        return self.named(name, layer)

    def reshape(
        self, name: str, x: Any, shape: Any, before: Sequence[int] = (), after: Sequence[int] = ()
    ) -> Any:
        """Adds a reshape.

        `shape` is a tensor or a tuple, where 0 keeps a size. The others are transpositions.
        """
        layer = self.network.add_shuffle(x)
        if isinstance(shape, tuple):
            layer.reshape_dims = shape
        else:
            layer.set_input(1, shape)
        if before:
            layer.first_transpose = before
        if after:
            layer.second_transpose = after
        return self.named(name, layer)

    def linear(self, name: str, x: Any, weight: Values, bias: Values | None = None) -> Any:
        """Adds a linear layer.

        Args:
            name: The name of the step's last layer, and of its result.
            x: Activations, as `[tokens, width]`.
            weight: An array of the shape `[inputs, outputs]`.
            bias: An array of the shape `[outputs]`.

        Returns:
            `x @ weight + bias`.
        """
        # The kernels take [outputs, inputs], and --optimize cannot transpose an input, or bf16.
        transpose = self._weights is not None or self.dtype == BFLOAT16
        matrix = self.constant(f"{name}.weight", weight.T if transpose else weight)
        if bias is None:
            return self.matmul(name, x, matrix, transpose)
        product = self.matmul(f"{name}.matmul", x, matrix, transpose)
        return self.add(name, product, self._row(f"{name}.bias", bias))

    def layer_norm(self, name: str, x: Any, weight: Values, bias: Values, eps: float) -> Any:
        """Adds a LayerNorm over the last axis.

        Args:
            name: The name of the step's last layer, and of its result.
            x: Activations, as `[tokens, width]`.
            weight: The scale, of the shape `[width]`.
            bias: The shift, of the same shape.
            eps: What is added to the variance.

        Returns:
            The normalized activations.
        """
        scale = self._row(f"{name}.weight", weight)
        shift = self._row(f"{name}.bias", bias)
        return self.named(name, self._tensorrt.layer_norm(self.network, x, scale, shift, eps))

    def rms_norm(self, name: str, x: Any, weight: Values, eps: float) -> Any:
        """Adds an RMSNorm over the last axis. It is in fp32, where the squares cannot overflow.

        Args:
            name: The name of the step's last layer, and of its result.
            x: Activations, as `[tokens, width]`.
            weight: The scale, of the shape `[width]`.
            eps: What is added to the mean square.

        Returns:
            The normalized activations.
        """
        x = self.cast(f"{name}.input", x, self.dtype, FLOAT32)
        square = self.multiply(f"{name}.square", x, x)
        average = self.network.add_reduce(square, self.trt.ReduceOperation.AVG, 1 << 1, True)
        small = self._fixed(f"{name}.eps", [[eps]], FLOAT32)
        guarded = self.add(f"{name}.guarded", self.named(f"{name}.mean", average), small)
        root = self.network.add_unary(guarded, self.trt.UnaryOperation.SQRT)
        normal = self.combine(f"{name}.normal", "DIV", x, self.named(f"{name}.root", root))
        normal = self.cast(f"{name}.narrowed", normal, FLOAT32, self.dtype)
        return self.multiply(name, normal, self._row(f"{name}.weight", weight))

    def swiglu(self, name: str, gate: Any, up: Any) -> Any:
        """Adds a SwiGLU activation.

        Args:
            name: The name of the step's last layer, and of its result.
            gate: The gate's projection.
            up: The other projection, of the same shape.

        Returns:
            `silu(gate) * up`.
        """
        curve = self.activate(f"{name}.sigmoid", "SIGMOID", gate)
        return self.multiply(name, self.multiply(f"{name}.silu", gate, curve), up)

    def gelu(self, name: str, x: Any, approximate: bool) -> Any:
        """Adds a GELU activation. It is in fp32, where the cube cannot overflow.

        Args:
            name: The name of the step's last layer, and of its result.
            x: Activations, as `[tokens, width]`.
            approximate: Whether to use the form with tanh.

        Returns:
            The activations, in the model's type.
        """

        def with_number(step: str, operation: str, a: Any, number: float) -> Any:
            constant = self._fixed(f"{name}.{step}.constant", [[number]], FLOAT32)
            return self.combine(f"{name}.{step}", operation, a, constant)

        x = self.cast(f"{name}.input", x, self.dtype, FLOAT32)
        if approximate:
            square = self.multiply(f"{name}.square", x, x)
            cube = self.multiply(f"{name}.cube", square, x)
            inner = self.add(f"{name}.inner", x, with_number("small", "PROD", cube, 0.044715))
            scaled = with_number("scaled", "PROD", inner, math.sqrt(2 / math.pi))
            curve = self.activate(f"{name}.tanh", "TANH", scaled)
        else:
            scaled = with_number("scaled", "PROD", x, math.sqrt(0.5))
            curve = self.named(
                f"{name}.erf", self.network.add_unary(scaled, self.trt.UnaryOperation.ERF)
            )
        half, gate = with_number("half", "PROD", x, 0.5), with_number("gate", "SUM", curve, 1)
        result = self.multiply(name if self.dtype == FLOAT32 else f"{name}.product", half, gate)
        return self.cast(name, result, FLOAT32, self.dtype)
