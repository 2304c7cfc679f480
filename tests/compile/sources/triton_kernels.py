import triton
import triton.language as tl


@triton.jit
def affine(x, bias, y, scale, rows, width, BLOCK: tl.constexpr = 512):
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + columns
    inside = (columns < width) & (tl.program_id(0) < rows)
    values = scale * tl.load(x + at, inside).to(tl.float32)
    if bias is not None:
        values += tl.load(bias + columns, inside).to(tl.float32)
    tl.store(y + at, values, inside)


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr):
    """Its descriptors are made on the device, in Triton's scratch memory."""
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [TILE, 64])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [TILE, 64])
    result = tl.make_tensor_descriptor(c, [m, n], [n, 1], [TILE, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 64):
        total = tl.dot(left.load([row, start]), right.load([column, start]).T, total)
    result.store([row, column], total.to(tl.float16))
