// Adds up the slices of K that a cluster's blocks have. Each warp's rows are finished by one of
// them.
#pragma once

#include "kernels/parts/ring.cuh"

namespace matmul {

// The sums stay in wgmma's layout, so each thread sends to the one of its own index.
template <int kCount>
class SliceExchange {
  static constexpr int kBytes = 32 * 4 * kCount;

 public:
  __device__ SliceExchange(char* sRoom, uint64_t* sBarrier, int warp, int slices)
      : sParts_(sRoom + warp / slices * (slices - 1) * kBytes + threadIdx.x % 32 * 16),
        sBarrier_(sBarrier),
        owner_(warp % slices),
        slices_(slices) {}

  __device__ bool finishes() const { return owner_ == blockIdx.z; }

  __device__ void send(const float (&rSums)[kCount]) const {
    const int part = blockIdx.z - (blockIdx.z > owner_);
    const uint32_t to = in_owner(sParts_ + part * kBytes), barrier = in_owner(sBarrier_);
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, "
          "%5}, [%1];" ::"r"(to + 128 * i),
          "r"(barrier), "f"(rSums[i]), "f"(rSums[i + 1]), "f"(rSums[i + 2]), "f"(rSums[i + 3])
          : "memory");
    }
  }

  __device__ void receive(float (&rSums)[kCount]) const {
    if (cute::elect_one_sync()) Barrier::arrive_and_expect_tx(sBarrier_, (slices_ - 1) * kBytes);
    Barrier::wait(sBarrier_, 0);
    asm volatile("" ::: "memory");
#pragma unroll 1
    for (int part = 0; part < slices_ - 1; ++part) {
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        const float4 theirs = *reinterpret_cast<const float4*>(sParts_ + part * kBytes + 128 * i);
        rSums[i] += theirs.x, rSums[i + 1] += theirs.y;
        rSums[i + 2] += theirs.z, rSums[i + 3] += theirs.w;
      }
    }
  }

 private:
  __device__ uint32_t in_owner(const void* sOwn) const {
    return cute::set_block_rank(cute::cast_smem_ptr_to_uint(sOwn), owner_);
  }

  char* const sParts_;
  uint64_t* const sBarrier_;
  const int owner_, slices_;
};

}  // namespace matmul
