// A residual add and the norm of its sum, a block for each row. A thread keeps its first EACH packs
// in registers, and reads any others back.
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/packs.cuh"

template <bool kBoth>
__device__ float2 block_sum(float2 own) {
  __shared__ float2 sSums[32];
  const auto warp_sum = [](float2 r) {
#pragma unroll
    for (int step = 16; step > 0; step /= 2) {
      if (kBoth) r.x += __shfl_xor_sync(~0u, r.x, step);
      r.y += __shfl_xor_sync(~0u, r.y, step);
    }
    return r;
  };
  const unsigned lane = threadIdx.x % 32;
  own = warp_sum(own);
  if (lane == 0) sSums[threadIdx.x / 32] = own;
  __syncthreads();
  return warp_sum(lane < blockDim.x / 32 ? sSums[lane] : float2{});
}

template <bool kCentres, int kCount, class T>
__device__ void add_norm_row(const T* x, const T* residual, const T* weight, const T* bias, T* y,
                             T* sum, int width, float eps) {
  using P = Pack<T, kCount>;
  constexpr int kHeld = kCount == 1 ? 1 : EACH;
  const int first = threadIdx.x * kCount, step = blockDim.x * kCount;
  P rSum[kHeld], rResidual[kHeld];
#pragma unroll
  for (int j = 0, at = first; j < kHeld; ++j, at += step) {
    if (at >= width) continue;
    rSum[j] = load<kCount>(x + at), rResidual[j] = load<kCount>(residual + at);
    // With many rows they are in the cache already.
    if (blockIdx.x == 0) prefetch(weight + at);
    if (blockIdx.x == 0 && kCentres) prefetch(bias + at);
  }
  // Moments about the row's first value keep the digits that a large mean would cancel.
  const float origin = kCentres ? float(x[0]) + float(residual[0]) : 0;
  float2 moments{};
  const auto add = [&](const P& a, const P& b, int at) {
    const P total = rounded<T, kCount>([&](int i) { return a[i] + b[i]; });
    store(sum + at, total);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      moments.x += total[i] - origin, moments.y += (total[i] - origin) * (total[i] - origin);
    }
    return total;
  };
#pragma unroll
  for (int j = 0, at = first; j < kHeld; ++j, at += step) {
    if (at < width) rSum[j] = add(rSum[j], rResidual[j], at);
  }
#pragma unroll 1
  for (int at = first + kHeld * step; at < width; at += step) {
    add(load<kCount>(x + at), load<kCount>(residual + at), at);
  }

  moments = block_sum<kCentres>(moments);
  const float share = __frcp_rn(width), offset = kCentres ? moments.x * share : 0;
  const float mean = origin + offset;
  const float scale = rsqrtf(fmaxf(moments.y * share - offset * offset, 0) + eps);
  const auto normalize = [&](const P& total, int at) {
    const P rWeight = load<kCount>(weight + at), rBias = kCentres ? load<kCount>(bias + at) : P{};
    store(y + at, rounded<T, kCount>([&](int i) {
            const float normal = (total[i] - mean) * scale;
            return kCentres ? normal * rWeight[i] + rBias[i] : normal * rWeight[i];
          }));
  };
#pragma unroll
  for (int j = 0, at = first; j < kHeld; ++j, at += step) {
    if (at < width) normalize(rSum[j], at);
  }
#pragma unroll 1
  for (int at = first + kHeld * step; at < width; at += step) normalize(load<kCount>(sum + at), at);
}

template <class T, bool kCentres>
__global__ __launch_bounds__(1024) void add_norm(const T* x, const T* residual, const T* weight,
                                                 const T* bias, T* y, T* sum, int width,
                                                 float eps) {
  let_next_start();
  const bool packed = packs_fit(width, x, residual, weight, bias, y, sum);
  const int64_t row = int64_t{blockIdx.x} * width;
  x += row, residual += row, y += row, sum += row;
  wait_for_earlier();
  if (packed) return add_norm_row<kCentres, 8>(x, residual, weight, bias, y, sum, width, eps);
  add_norm_row<kCentres, 1>(x, residual, weight, bias, y, sum, width, eps);
}
