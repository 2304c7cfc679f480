// The library's kernels, made ready for a GPU at its first call.
#pragma once

#include <tvm/ffi/extra/cuda/cubin_launcher.h>

namespace fp8_gemm {

constexpr int kSharedBytes = 227 * 1024;  // the most that a block can have

struct Hopper {
  // Throws unless the device is one.
  static const Hopper& at(int device);

  // Throws if there is no such tile.
  CUkernel gemm(bool swapped, int64_t tile_m, int64_t tile_n) const;

  int multiprocessors;
  CUkernel wide[3], narrow[5][2], experts[2], gated_experts, quantize_fp16, quantize_bf16;
};

// Of a [batch, rows, columns] tensor. A box's row is as wide as its swizzle.
CUtensorMap map_of(void* data, int64_t batch, int64_t rows, int64_t columns, int element_bytes,
                   int box_rows, int box_columns);

struct Grid {
  int64_t x, y = 1, z = 1;
};

void launch(CUkernel kernel, int device, Grid grid, int threads, int cluster, int shared_bytes,
            void** arguments);

}  // namespace fp8_gemm
