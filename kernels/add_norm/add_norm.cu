// A residual add and the norm of its sum, a block for each row. A thread keeps EACH packs in
// registers. A row that is too long for that, or not aligned, is read back.
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/packs.cuh"

template <class T>
struct Row {
  const T *x, *residual, *weight, *bias;
  T *y, *sum;
  unsigned width;
  float eps;
};

template <bool kCentres>
class Moments {
 public:
  // Moments about the row's first value keep the digits that a large mean would cancel.
  template <class T>
  __device__ explicit Moments(const Row<T>& row)
      : origin_(kCentres ? float(row.x[0]) + float(row.residual[0]) : 0) {}

  template <class T, int kCount>
  __device__ void add(const Pack<T, kCount>& pack) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float value = kCentres ? pack[i] - origin_ : pack[i];
      if (kCentres) values_ += value;
      squares_ += value * value;
    }
  }

  // All of the block's threads call it, between `add` and `normalized`.
  __device__ void finish(unsigned width, float eps) {
    __shared__ float sSums[2][32];
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    sum_over_warp();
    if (lane == 0) sSums[0][warp] = squares_;
    if (lane == 0 && kCentres) sSums[1][warp] = values_;
    __syncthreads();
    const bool has_warp = lane < blockDim.x / 32;
    squares_ = has_warp ? sSums[0][lane] : 0, values_ = has_warp && kCentres ? sSums[1][lane] : 0;
    sum_over_warp();
    const float share = __fdividef(1, width), offset = kCentres ? values_ * share : 0;
    mean_ = origin_ + offset;
    scale_ = rsqrtf(fmaxf(squares_ * share - offset * offset, 0) + eps);
  }

  template <class T, int kCount>
  __device__ Pack<T, kCount> normalized(const Pack<T, kCount>& pack, const Pack<T, kCount>& weight,
                                        const Pack<T, kCount>& bias) const {
    return rounded<T, kCount>([&](int i) {
      return kCentres ? (pack[i] - mean_) * scale_ * weight[i] + bias[i]
                      : pack[i] * scale_ * weight[i];
    });
  }

 private:
  __device__ void sum_over_warp() {
#pragma unroll
    for (int step = 16; step > 0; step /= 2) {
      if (kCentres) values_ += __shfl_xor_sync(~0u, values_, step);
      squares_ += __shfl_xor_sync(~0u, squares_, step);
    }
  }

  float origin_, values_ = 0, squares_ = 0, mean_, scale_;
};

template <bool kCentres, int kCount, class T>
__device__ __noinline__ void add_norm_twice_read(const Row<T> row) {
  const unsigned first = threadIdx.x * kCount, step = blockDim.x * kCount;
  Moments<kCentres> moments(row);
#pragma unroll 2
  for (unsigned at = first; at < row.width; at += step) {
    const auto total = load<kCount>(row.x + at) + load<kCount>(row.residual + at);
    store(row.sum + at, total);
    moments.add(total);
  }
  moments.finish(row.width, row.eps);
#pragma unroll 2
  for (unsigned at = first; at < row.width; at += step) {
    const auto weight = load<kCount>(row.weight + at);
    const auto bias = kCentres ? load<kCount>(row.bias + at) : weight;
    store(row.y + at, moments.normalized(load<kCount>(row.sum + at), weight, bias));
  }
}

template <bool kCentres, class T>
__device__ void add_norm(Row<T> row) {
  let_next_start();
  const bool packed =
      packs_fit(row.width, row.x, row.residual, row.weight, row.bias, row.y, row.sum);
  const uint64_t start = uint64_t{blockIdx.x} * row.width;
  row.x += start, row.residual += start, row.y += start, row.sum += start;
  const unsigned first = threadIdx.x * 8, step = blockDim.x * 8;
  const bool held = packed && row.width <= EACH * step;
  const auto each_pack = [&](auto visit) {
#pragma unroll
    for (unsigned j = 0, at = first; j < EACH; ++j, at += step) {
      if (held && at < row.width) visit(j, at);
    }
  };
  Pack<T, 8> rSum[EACH], rResidual[EACH], rWeight[EACH], rBias[EACH];
  const auto load_affine = [&](unsigned j, unsigned at) {
    rWeight[j] = load<8>(row.weight + at);
    if (kCentres) rBias[j] = load<8>(row.bias + at);
  };
  // With one pack there are registers to load the weights early, which shortens a short run.
  constexpr bool kEarly = EACH == 1;
  wait_for_earlier();
  // The loads come before any branch, since a short run is mostly the fetching of instructions.
  each_pack([&](unsigned j, unsigned at) {
    rSum[j] = load<8>(row.x + at), rResidual[j] = load<8>(row.residual + at);
    if (kEarly) load_affine(j, at);
  });
  if (held) {
    Moments<kCentres> moments(row);
    each_pack([&](unsigned j, unsigned at) {
      rSum[j] = rSum[j] + rResidual[j];
      store(row.sum + at, rSum[j]);
      moments.add(rSum[j]);
    });
    moments.finish(row.width, row.eps);
    each_pack([&](unsigned j, unsigned at) {
      if (!kEarly) load_affine(j, at);
      store(row.y + at, moments.normalized(rSum[j], rWeight[j], rBias[j]));
    });
    return;
  }
  packed ? add_norm_twice_read<kCentres, 8>(row) : add_norm_twice_read<kCentres, 1>(row);
}

template <class T>
__global__ __launch_bounds__(1024) void add_layer_norm(const T* x, const T* residual,
                                                       const T* weight, const T* bias, T* y, T* sum,
                                                       unsigned width, float eps) {
  add_norm<true, T>({x, residual, weight, bias, y, sum, width, eps});
}

template <class T>
__global__ __launch_bounds__(1024) void add_rms_norm(const T* x, const T* residual, const T* weight,
                                                     T* y, T* sum, unsigned width, float eps) {
  add_norm<false, T>({x, residual, weight, nullptr, y, sum, width, eps});
}
