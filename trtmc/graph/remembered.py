"""Keeps what trials measured in a tuner's cache, so that a second build times nothing."""

import hashlib
from collections.abc import Iterable

from trtmc._tensorrt.adapter import TensorRT
from trtmc.autotune import Tuner
from trtmc.autotune.cache import StoredMeasurement
from trtmc.autotune.tuner import library_digest, store_trial, stored_trial
from trtmc.byok.kernel import Kernel
from trtmc.graph.verification import Measurement, Verification


class RememberedTrials:
    """Those with one TensorRT and one choice of settings. With no tuner, it remembers none."""

    def __init__(self, tensorrt: TensorRT, tuner: Tuner | None, *settings: object) -> None:
        self._tuner, self._common = tuner, (str(tensorrt), settings)

    def key(self, kernels: Iterable[Kernel], case: object) -> str:
        """Returns a digest of the kernels' code, and of a value that says what is tried."""
        code = sorted((each.function, library_digest(each.library)) for each in kernels)
        return hashlib.sha256(repr((self._common, code, case)).encode()).hexdigest()[:32]

    def get(self, key: str) -> list[Measurement] | None:
        stored = self._tuner and stored_trial(self._tuner, key)
        if not stored:
            return None
        return [
            Measurement(
                {name: tuple(shape) for name, shape in each.shapes.items()},
                *(each.error, each.layers_us, each.kernel_us),
            )
            for each in stored.measurements
        ]

    def add(self, key: str, result: Verification) -> None:
        """A failure is not kept, as its cause may pass."""
        if self._tuner and not result.failure:
            measurements = [
                StoredMeasurement(
                    {name: list(shape) for name, shape in each.shapes.items()},
                    *(each.error or 0, each.layers_us or 0, each.kernel_us or 0),
                )
                for each in result.measurements
            ]
            store_trial(self._tuner, key, result.kernel, measurements)
