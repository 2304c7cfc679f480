"""z = a * x + y in Triton."""

import triton
import triton.language as tl


@triton.jit
def axpy(
    x: tl.tensor, y: tl.tensor, z: tl.tensor, a: tl.float32, n: tl.int64, BLOCK: tl.constexpr
) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(z + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)
