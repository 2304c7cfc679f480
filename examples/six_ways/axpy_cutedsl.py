"""z = a * x + y in CuTe DSL."""

from typing import Any

import cuda.bindings.driver as cuda
import cutlass
from cutlass import cute
from cutlass.cute.runtime import make_fake_compact_tensor, make_fake_stream

THREADS = 256


@cute.kernel
def axpy(gX: cute.Tensor, gY: cute.Tensor, gZ: cute.Tensor, a: cutlass.Float32) -> None:
    i = cute.arch.block_idx()[0] * THREADS + cute.arch.thread_idx()[0]
    if i < gZ.shape[0]:
        gZ[i] = a * gX[i] + gY[i]


@cute.jit
def launch(
    x: cute.Tensor, y: cute.Tensor, z: cute.Tensor, a: cutlass.Float32, stream: cuda.CUstream
) -> None:
    if z.shape[0] > 0:
        blocks = cute.ceil_div(z.shape[0], THREADS)
        axpy(x, y, z, a).launch(grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream)


def export(options: str) -> dict[str, Any]:
    size = cute.sym_int()
    x, y, z = (make_fake_compact_tensor(cutlass.Float32, (size,)) for _ in range(3))
    stream = make_fake_stream(use_tvm_ffi_env_stream=True)
    return {"run": cute.compile(launch, x, y, z, cutlass.Float32(0), stream, options=options)}
