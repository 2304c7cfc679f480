"""A residual add in CuTe DSL: `run(x, y, out)` on fp16 `[rows, 768]`, for any number of rows.

./bazelw build //examples:residual_add
"""

from typing import Any

import cuda.bindings.driver as cuda
import cutlass
from cutlass import cute
from cutlass.cute.runtime import make_fake_compact_tensor, make_fake_stream

HIDDEN = 768
VECTOR = 8  # fp16 values in a 128-bit access
THREADS = 256


@cute.kernel
def add_vectors(gX: cute.Tensor, gY: cute.Tensor, gOut: cute.Tensor) -> None:
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    vector = cutlass.Int64(block) * THREADS + thread
    if vector < cute.size(gOut, mode=[1]):
        gOut[None, vector].store(gX[None, vector].load() + gY[None, vector].load())


@cute.jit
def residual_add(x: cute.Tensor, y: cute.Tensor, out: cute.Tensor, stream: cuda.CUstream) -> None:
    # Rows are contiguous, so a tensor is one run of vectors, and no thread idles at a row's end.
    vectors = cutlass.Int64(out.shape[0]) * (HIDDEN // VECTOR)
    layout = cute.make_layout((VECTOR, vectors), stride=(1, VECTOR))
    gX = cute.make_tensor(x.iterator, layout)
    gY = cute.make_tensor(y.iterator, layout)
    gOut = cute.make_tensor(out.iterator, layout)
    if vectors > 0:
        blocks = cutlass.Int32((vectors + THREADS - 1) // THREADS)
        add_vectors(gX, gY, gOut).launch(grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream)


def export(options: str) -> dict[str, Any]:
    rows = cute.sym_int()
    x, y, out = (
        make_fake_compact_tensor(
            cutlass.Float16, (rows, HIDDEN), stride_order=(1, 0), assumed_align=16
        )
        for _ in range(3)
    )
    stream = make_fake_stream(use_tvm_ffi_env_stream=True)
    return {"run": cute.compile(residual_add, x, y, out, stream, options=options)}
