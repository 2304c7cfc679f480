"""A network and its builder config, made the same way on every TensorRT."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from trtmc._base.dtypes import FLOAT32, UINT8
from trtmc._tensorrt.adapter import load_tensorrt
from trtmc._tensorrt.builder_settings import check_optimization_level, check_tuner
from trtmc._tensorrt.finalize import NetworkTuner, finalize_network
from trtmc._tensorrt.kernel_layer import add_copy, cast_operand
from trtmc._tensorrt.network_index import NetworkIndex
from trtmc._tensorrt.operands import Operand, add_input, own_operand
from trtmc._tensorrt.profiles import ShapeRange, tensorrt_profile
from trtmc._tensorrt.tracked_network import TrackedNetwork, track


def _second_tensor(tracked: TrackedNetwork, operand: Operand) -> Any:
    """Returns a new tensor with the same values, which can have a name of its own."""
    if operand.carrier:
        return add_copy(tracked, operand)
    if operand.type.dtype == UINT8:  # no layer of TensorRT's both reads and writes it
        if maker := NetworkIndex(tracked.network).producer(operand.value):
            # Only an engine's input of that type can be read, so the cast that made it is repeated.
            return tracked.tensorrt.cast(tracked.network, maker.inputs[0], UINT8).get_output(0)
        return cast_operand(tracked, cast_operand(tracked, operand, FLOAT32), UINT8).value
    return tracked.network.add_identity(operand.value).get_output(0)


class EngineBuilder:
    """Makes an empty network and builds it into an engine, the same way on every TensorRT.

    The network computes in the types of its tensors, also where TensorRT is weakly typed, and TF32
    is off.

    Args:
        backend: `"trt"` or `"trt_rtx"`. By default, the one that is installed.
        optimization_level: TensorRT's, from 0 to 5. Level 0 builds soonest and runs slowest.
        verbose: Whether to log all that TensorRT says as it builds.
        tuner: A `trtmc.autotune.Tuner`, for the kernels that have a search.
        embed_plugin: Whether the plan is to carry the plugin and its kernels. It then loads only in
            a runtime that allows host code.

    Attributes:
        trt: TensorRT's module.
        network: The `INetworkDefinition`, to which you add layers and kernels.
        config: The `IBuilderConfig`.

    Raises:
        TrtmcError: If TensorRT is not installed, or needs a GPU and has none.
    """

    def __init__(
        self,
        *,
        backend: str | None = None,
        optimization_level: int | None = None,
        verbose: bool = False,
        tuner: NetworkTuner | None = None,
        embed_plugin: bool = False,
    ) -> None:
        check_optimization_level(optimization_level)
        check_tuner(tuner)
        self._tensorrt = load_tensorrt(backend)
        self._verbose, self._tuner, self._embeds_plugin = verbose, tuner, embed_plugin
        self.trt: Any = self._tensorrt.module
        self.network: Any = self._tensorrt.create_network()
        notes = track(self.network).notes
        notes.set_has_builder()
        if embed_plugin:
            notes.set_engine_id(os.urandom(8).hex())
        self.config: Any = self._tensorrt.create_config()
        if optimization_level is not None:
            self.config.builder_optimization_level = optimization_level

    def add_input(self, name: str, dtype: Any, shape: Sequence[int]) -> Any:
        """Adds an input to the network.

        Args:
            name: The input's name.
            dtype: Any type that a kernel can have: a name such as `"fp16"`, or NumPy's, torch's or
                TensorRT's own. One that this TensorRT lacks is carried, for kernels alone to read.
            shape: Its sizes, with -1 for a dynamic one.

        Returns:
            The input's `ITensor`.

        Raises:
            ValueError: If the type is unknown, or the name is in use.
        """
        return add_input(self.network, name, dtype, shape)

    def add_output(self, name: str, tensor: Any) -> None:
        """Makes a tensor an output of the network, in the type that it has.

        Args:
            name: The output's name.
            tensor: An `ITensor` of the network. An input or an earlier output is copied.

        Raises:
            ValueError: If the name is in use, or the tensor has no valid shape.
            GraphError: If the tensor belongs to another network.
        """
        tracked = track(self.network)
        operand = own_operand(tracked, tensor, f"the output {name!r}")
        if operand.carrier and operand.type.dtype == UINT8:
            tensor = cast_operand(tracked, operand, UINT8).value
        elif tensor.is_network_output and tensor.name == name:
            return
        elif tensor.is_network_output or tensor.is_network_input:
            tensor = _second_tensor(tracked, operand)
        tensor.name = name
        if tensor.name != name:
            raise ValueError(f"TensorRT refused the output's name, {name!r}; is it in use?")
        self.network.mark_output(tensor)
        if not operand.carrier or operand.type.dtype == UINT8:
            self._tensorrt.set_output_type(self.network, tensor, operand.type.dtype)

    def add_profile(self, shapes: Mapping[str, ShapeRange]) -> None:
        """Adds an optimization profile.

        Args:
            shapes: The min, opt and max shape of each dynamic input, by its name.

        Raises:
            ValueError: If a dynamic input is left out, or a shape does not fit its input.
        """
        tracked = track(self.network)
        profile = tensorrt_profile(tracked, self._tensorrt.builder, shapes)
        self.config.add_optimization_profile(profile)
        tracked.notes.add_profile(shapes)

    def build(self) -> memoryview:
        """Tunes the network's kernels, if there is a tuner, and builds the engine.

        Returns:
            The serialized engine, which TensorRT calls a plan.

        Raises:
            ValueError: If an input is dynamic, and there is no profile.
            GraphError: If one of TensorRT's own layers reads a carried tensor.
            SignatureError: If a kernel cannot be launched at the only sizes that it can meet.
            TrtmcError: If TensorRT cannot build the network.
        """
        finalize_network(track(self.network), self.config, self._tuner, self._embeds_plugin)
        return self._tensorrt.build_plan(self.network, self.config, self._verbose)
