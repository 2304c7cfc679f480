// Hopper's GEMM for a warpgroup. In shared memory, an operand has rows of kRowBytes under TMA's
// swizzle of that width. Of the accumulators, register 4i + 2h + j is in row lane / 4 + 8h of the
// warp's 16, and in column 8i + 2 * (lane % 4) + j.
#pragma once

#include <cute/arch/mma_sm90.hpp>
#include <cute/arch/util.hpp>
#include <type_traits>
#include <utility>

#include "kernels/parts/pairs.cuh"

namespace gmma = cute::SM90::GMMA;

constexpr int kRowBytes = 128;

// It counts in 16 bytes. Rows go in groups of 8, and only a transposed operand spans panels.
__device__ inline uint64_t describe(const char* sTile, int panel_bytes = 0) {
  return uint64_t{1} << 62 | uint64_t{8 * kRowBytes / 16} << 32 | uint64_t(panel_bytes / 16) << 16 |
         (cute::cast_smem_ptr_to_uint(sTile) & 0x3FFFF) / 16;
}

// For the operand that starts `units` of 16 bytes further on. Nothing carries into the upper word.
__device__ inline uint64_t moved(uint64_t description, uint32_t units) {
  return description >> 32 << 32 | uint32_t(description + units);
}

// Keeps the compiler from moving a use of these registers across a wgmma's start or its end.
template <class Register, int kCount>
__device__ void hold(Register (&registers)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) cute::warpgroup_fence_operand(registers[i]);
}

template <class T>
using CuteType = std::conditional_t<std::is_same_v<T, __half>, cute::half_t, cute::bfloat16_t>;
template <int kN>
using WgmmaShape = cute::Shape<cute::_64, cute::Int<kN>, cute::_16>;
// Both operands are in shared memory, with K along their rows, unless the second is transposed.
template <class T, int kN, bool kTransposed = false>
using SharedWgmma =
    decltype(gmma::ss_op_selector<CuteType<T>, CuteType<T>, float, WgmmaShape<kN>, gmma::Major::K,
                                  kTransposed ? gmma::Major::MN : gmma::Major::K>());

template <class Op, size_t... kIndices, class... Operands>
__device__ void wgmma_on(std::index_sequence<kIndices...>, float* rSums, bool adds,
                         Operands... operands) {
  Op::fma(operands..., rSums[kIndices]..., adds ? gmma::ScaleOut::One : gmma::ScaleOut::Zero);
}

template <class Op, int kCount, class... Operands>
__device__ void wgmma(float (&rSums)[kCount], bool adds, Operands... operands) {
  wgmma_on<Op>(std::make_index_sequence<kCount>(), rSums, adds, operands...);
}

// Warpgroups take the tensor cores in turn, so that one multiplies while the others do the rest.
// The last one passes the turn once at the start.
__device__ inline void await_turn(int group) {
  asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
}

__device__ inline void pass_turn(int next_group) {
  asm volatile("bar.arrive %0, 256;" ::"r"(1 + next_group) : "memory");
}
