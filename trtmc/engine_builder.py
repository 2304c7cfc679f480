"""A network and its configuration, made the same way on every TensorRT."""

from collections.abc import Mapping, Sequence
from typing import Any

from trtmc.tensorrt_adapter import load_tensorrt

Shape = Sequence[int]
OPTIMIZATION_LEVELS = range(6)


def check_optimization_level(level: object) -> None:
    if level is not None and (type(level) is not int or level not in OPTIMIZATION_LEVELS):
        raise ValueError(f"optimization_level is {level!r}; use 0 to 5")


class EngineBuilder:
    """Holds TensorRT's module as `trt`, an empty `network`, and its builder `config`.

    The network computes in the types of its tensors, also where TensorRT is weakly typed.
    """

    def __init__(
        self,
        *,
        backend: str | None = None,
        optimization_level: int | None = None,
        verbose: bool = False,
    ) -> None:
        check_optimization_level(optimization_level)
        self._tensorrt = load_tensorrt(backend)
        self._verbose = verbose
        self.trt: Any = self._tensorrt.module
        self.network: Any = self._tensorrt.create_network()
        self.config: Any = self._tensorrt.create_config()
        if optimization_level is not None:
            self.config.builder_optimization_level = optimization_level

    def add_profile(self, shapes: Mapping[str, tuple[Shape, Shape, Shape]]) -> None:
        """Gives each dynamic input its least, usual and greatest shape."""
        profile = self._tensorrt.builder.create_optimization_profile()
        for name, (least, usual, most) in shapes.items():
            profile.set_shape(name, tuple(least), tuple(usual), tuple(most))
        self.config.add_optimization_profile(profile)

    def build(self) -> memoryview:
        """Returns the serialized engine."""
        tensorrt = self._tensorrt
        tensorrt.clear_errors()
        tensorrt.hold_types(self.network, self.config)
        tensorrt.logger.verbose = self._verbose
        try:
            plan = tensorrt.builder.build_serialized_network(self.network, self.config)
        finally:
            tensorrt.logger.verbose = False
        if plan is None:
            raise tensorrt.failure("could not build the engine")
        return memoryview(plan).cast("B")
