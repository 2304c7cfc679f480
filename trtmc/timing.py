"""Times work on the GPU."""

import statistics
from collections.abc import Callable, Sequence

from trtmc import device, dtypes
from trtmc.device import DeviceArray

# Writing this much empties the L2 cache, and keeps the GPU busy while the host launches the work.
_FLUSH_BYTES = 1 << 29


def gpu_microseconds(runs: Sequence[Callable[[int], object]], rounds: int = 15) -> list[float]:
    """The median time of each function, which queues its work on a stream. They take turns."""
    stream = device.Stream()
    flush = DeviceArray.empty((_FLUSH_BYTES,), dtypes.UINT8)
    start, end = device.Event(), device.Event()
    samples: list[list[float]] = [[] for _ in runs]
    for _ in range(1 + rounds):
        for run, times in zip(runs, samples, strict=True):
            device.call("cuMemsetD8Async", flush.pointer, 0, _FLUSH_BYTES, stream.handle)
            start.record(stream.handle)
            run(stream.handle)
            end.record(stream.handle)
            times.append(end.microseconds_since(start))
    return [statistics.median(times[1:]) for times in samples]
