// A residual add and the norm of its sum, a block for each row. A thread keeps EACH packs in
// registers. A row that is too long for that is read back.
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

template <bool kCentres, int kCount, bool kRereads, class T>
__device__ void add_norm_row(const T* x, const T* residual, const T* weight, const T* bias, T* y,
                             T* sum, int width, float eps) {
  using P = Pack<T, kCount>;
  constexpr int kHeld = kRereads ? 1 : EACH;
  const int first = threadIdx.x * kCount, step = blockDim.x * kCount;
  P rSum[kHeld], rResidual[kHeld], rWeight[kHeld], rBias[kHeld];
  const auto load_affine = [&](P& scale, P& shift, int at) {
    scale = load<kCount>(weight + at);
    if (kCentres) shift = load<kCount>(bias + at);
  };
  // With one pack there are registers to load the weights early, which shortens a short run.
  constexpr bool kEarly = kHeld == 1;
#pragma unroll
  for (int j = 0, at = first; j < kHeld; ++j, at += step) {
    if (at >= width) continue;
    rSum[j] = load<kCount>(x + at), rResidual[j] = load<kCount>(residual + at);
    if (kEarly) load_affine(rWeight[j], rBias[j], at);
  }
  const float share = __fdividef(1, width);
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
  for (int at = first + kHeld * step; kRereads && at < width; at += step) {
    add(load<kCount>(x + at), load<kCount>(residual + at), at);
  }

  moments = block_sum<kCentres>(moments);
  const float offset = kCentres ? moments.x * share : 0;
  const float mean = origin + offset;
  const float scale = rsqrtf(fmaxf(moments.y * share - offset * offset, 0) + eps);
  const auto normalize = [&](const P& total, const P& own_scale, const P& shift, int at) {
    store(y + at, rounded<T, kCount>([&](int i) {
            const float normal = (total[i] - mean) * scale;
            return kCentres ? normal * own_scale[i] + shift[i] : normal * own_scale[i];
          }));
  };
#pragma unroll
  for (int j = 0, at = first; j < kHeld; ++j, at += step) {
    if (at >= width) continue;
    if (!kEarly) load_affine(rWeight[j], rBias[j], at);
    normalize(rSum[j], rWeight[j], rBias[j], at);
  }
#pragma unroll 1
  for (int at = first + kHeld * step; kRereads && at < width; at += step) {
    load_affine(rWeight[0], rBias[0], at);
    normalize(load<kCount>(sum + at), rWeight[0], rBias[0], at);
  }
}

// Out of line, since a short run is mostly the fetching of its instructions.
template <bool kCentres, class T>
__device__ __noinline__ void add_norm_any(const T* x, const T* residual, const T* weight,
                                          const T* bias, T* y, T* sum, int width, float eps,
                                          bool packed) {
  if (packed) return add_norm_row<kCentres, 8, true>(x, residual, weight, bias, y, sum, width, eps);
  add_norm_row<kCentres, 1, true>(x, residual, weight, bias, y, sum, width, eps);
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
  if (__builtin_expect(packed && width <= 8 * EACH * blockDim.x, true)) {
    return add_norm_row<kCentres, 8, false>(x, residual, weight, bias, y, sum, width, eps);
  }
  add_norm_any<kCentres>(x, residual, weight, bias, y, sum, width, eps, packed);
}
