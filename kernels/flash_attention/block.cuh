// A persistent block. One thread loads with TMA, and each warpgroup that computes has 64 queries.
// A warpgroup's softmax runs under its own P V of the keys before, and under the others' GEMMs.
#pragma once

#include "kernels/flash_attention/gemms.cuh"
#include "kernels/flash_attention/softmax.cuh"
#include "kernels/parts/overlap.cuh"
#include "kernels/parts/packs.cuh"
#include "kernels/parts/ring.cuh"

namespace flash_attention {

// With kCached, the keys and values are a KV cache, and each query has its position in it.
template <class T, int kWidth, int kGroups, bool kCached>
class Block {
  static constexpr Tile kTile{kWidth, kGroups};
  static constexpr int kRows = kTile.rows(), kKeys = kTile.keys(), kStages = kTile.stages();
  static constexpr int kQueryBytes = 2 * kRows * kWidth, kKeyBytes = 2 * kKeys * kWidth;
  static constexpr int kPanels = kWidth / kPanel, kQueryStages = kTile.query_stages();
  static constexpr bool kHasRoomForMask = !kCached && kGroups < 3 && kWidth < 256;  // in registers

  // One head's queries from `row` on, and the keys that any of them sees.
  struct Work {
    int sequence, head, row, first_key, end_key;
    int last_seen[2];  // with a cache, by the thread's two rows
  };

 public:
  // `sTiles` starts at a multiple of 1024 bytes.
  __device__ Block(const Problem& p, char* sTiles, Barrier* sBarriers)
      : p_(p),
        q_{sTiles, sBarriers},
        k_{q_.sFirst + kQueryStages * kQueryBytes, q_.sBarriers + 2 * kQueryStages},
        v_{k_.sFirst + kStages * kKeyBytes, k_.sBarriers + 2 * kStages},
        group_(__shfl_sync(~0u, threadIdx.x / kGroupThreads, 0)) {}

  __device__ void run() {
    let_next_start();
    if (threadIdx.x == kGroups * kGroupThreads) {
      for (const CUtensorMap* each : {&p_.q, &p_.k, &p_.v}) cute::prefetch_tma_descriptor(each);
    } else if (threadIdx.x == 0) {
      q_.init(4 * kGroups), k_.init(4 * kGroups), v_.init(4 * kGroups);
      cutlass::arch::fence_barrier_init();
    }
    __syncthreads();
    wait_for_earlier();
    if (group_ == kGroups) {
      if constexpr (kGroups > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
      const unsigned lane = threadIdx.x - kGroups * kGroupThreads;
      if (lane >= (kCached ? 32 : 1)) return;  // a whole warp reads the positions
      for_each_work([&](Work work) {
        if (lane == 0) load(work);
      });
    } else {
      if constexpr (kGroups == 2) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
      if constexpr (kGroups == 3) asm volatile("setmaxnreg.inc.sync.aligned.u32 160;");
      if (kGroups > 1 && group_ == kGroups - 1) pass_turn(0);
      for_each_work([&](Work work) { compute(work); });
    }
  }

 private:
  // In a section of causal heads the longest work comes first, and blocks take it back and forth,
  // which evens out their loads. Otherwise a head's queries are neighbours, and share its keys.
  template <class Do>
  __device__ void for_each_work(Do each) const {
    const unsigned tiles = p_.row_tiles, heads = p_.heads * p_.batch, count = tiles * heads;
#pragma unroll 1
    for (unsigned first = 0, own = blockIdx.x; first + own < count;
         first += gridDim.x, own = gridDim.x - 1 - own) {
      const unsigned start = (first + own) / (tiles * p_.section) * p_.section;
      const unsigned index = first + own - start * tiles, size = min(p_.section, heads - start);
      const unsigned head = start + index % size;
      Work work{int(head / p_.heads), int(head % p_.heads),
                int(kRows * (tiles - 1 - index / size))};
      kCached ? find_cached_keys(work) : find_keys(work);
      each(work);
    }
  }

  __device__ void find_keys(Work& work) const {
    const int at = position(work.row), last = position(min(work.row + kRows, p_.queries) - 1);
    work.first_key = max(at - p_.before, 0) / kKeys * kKeys;
    work.end_key = max(min(last + p_.after + 1, p_.keys), work.first_key + 1);
  }

  __device__ void find_cached_keys(Work& work) const {
    const auto last_seen = [&](int row) {
      const int at = p_.positions[work.sequence * p_.queries + min(row, p_.queries - 1)];
      return max(min(at, p_.keys - 1), -1);
    };
    int least = p_.keys, last = 0;
#pragma unroll
    for (int i = 0; i < kRows; i += 32) {
      const int own = last_seen(work.row + i + threadIdx.x % 32);
      least = min(least, own), last = max(last, own);
    }
    work.last_seen[0] = last_seen(own_row(work)), work.last_seen[1] = last_seen(own_row(work) + 8);
    work.first_key = max(__reduce_min_sync(~0u, least) - p_.before, 0) / kKeys * kKeys;
    work.end_key = __reduce_max_sync(~0u, last) + 1;
  }

  // A query's own key. The last query's is the last one.
  __device__ int position(int row) const { return row + p_.keys - p_.queries; }

  template <int kCount, int kBytes>
  static __device__ void load_tile(Ring<kCount, kBytes>& ring, const CUtensorMap& map, int inner,
                                   int outer, int sequence) {
    uint64_t* barrier = ring.claim();
#pragma unroll
    for (int i = 0; i < kPanels; ++i) {
      cute::SM90_TMA_LOAD_4D::copy(&map, barrier, kNormalEviction,
                                   ring.buffer() + i * kBytes / kPanels, i * kPanel, inner, outer,
                                   sequence);
    }
    ring.advance();
  }

  // A cache has its heads before its tokens.
  __device__ void load_keys(Ring<kStages, kKeyBytes>& ring, const CUtensorMap& map, Work work,
                            int key) {
    const int head = work.head / p_.group;
    load_tile(ring, map, kCached ? key : head, kCached ? head : key, work.sequence);
  }

  __device__ void load(Work work) {
    load_keys(k_, p_.k, work, work.first_key);
    load_tile(q_, p_.q, work.head, work.row, work.sequence);
#pragma unroll 1
    for (int key = work.first_key; key < work.end_key; key += kKeys) {
      if (key + kKeys < work.end_key) load_keys(k_, p_.k, work, key + kKeys);
      load_keys(v_, p_.v, work, key);
    }
  }

  __device__ int own_row(Work work) const {
    return work.row + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  }

  __device__ const T* mask_of(Work work, int key) const {
    return static_cast<const T*>(p_.mask) + work.sequence * p_.mask_batch +
           work.head * p_.mask_head + key;
  }

  // A padding mask's pairs for the first keys. A short sequence has no other work to hide their
  // loads, so they are asked for before the scores.
  __device__ void load_first_mask(Work work, Pack<T, 2> (&rMask)[kKeys / 8]) const {
    const int key = work.first_key + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < kKeys / 8; ++i)
      reinterpret_cast<uint32_t&>(rMask[i]) =
          key + 8 * i < p_.keys
              ? __ldg(reinterpret_cast<const uint32_t*>(mask_of(work, key)) + 4 * i)
              : 0;
  }

  __device__ void add_first_mask(const Pack<T, 2> (&rMask)[kKeys / 8],
                                 float (&rS)[kKeys / 2]) const {
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) rS[i] = rS[i] * p_.scale + kLog2E * rMask[i / 4][i % 2];
  }

  __device__ void add_mask(Work work, int first_key, float (&rS)[kKeys / 2]) const {
    const int key = first_key + threadIdx.x % 4 * 2, left = p_.mask ? p_.keys - key : 0;
    const T* gMask = mask_of(work, key);
    const auto add_to_rows = [&](const T* gRow, int first, int count) {
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) {
        const int column = i / 2 * 8 + i % 2;
        const float own = column < left ? kLog2E * float(__ldg(gRow + column)) : 0;
#pragma unroll
        for (int h = first; h < first + count; ++h) {
          float& score = rS[i / 2 * 4 + 2 * h + i % 2];
          score = score * p_.scale + own;
        }
      }
    };
    if (p_.mask_query == 0) return add_to_rows(gMask, 0, 2);
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      add_to_rows(gMask + min(own_row(work) + 8 * h, p_.queries - 1) * p_.mask_query, h, 1);
    }
  }

  __device__ bool sees_all(Work work, int first_key) const {
    if (kCached) {
      const auto [upper, lower] = work.last_seen;
      return __all_sync(~0u, first_key + kKeys <= min(upper, lower) + 1 &&
                                 first_key >= max(upper, lower) - p_.before);
    }
    const int top = position(work.row + kGroupRows * group_);
    const bool sees_last = first_key + kKeys <= min(top + p_.after + 1, p_.keys);
    return sees_last && first_key >= top + kGroupRows - 1 - p_.before;
  }

  __device__ void hide_unseen(Work work, int first_key, float (&rS)[kKeys / 2]) const {
    if (sees_all(work, first_key)) return;
    const int key = first_key + threadIdx.x % 4 * 2;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int at = kCached ? work.last_seen[h] : position(own_row(work) + 8 * h);
      const int low = at - p_.before - key;
      const int high = (kCached ? at : min(at + p_.after, p_.keys - 1)) - key;
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) {
        const int column = i / 2 * 8 + i % 2;
        if (column < low || column > high) rS[i / 2 * 4 + 2 * h + i % 2] = -INFINITY;
      }
    }
  }

  // With no mask, a positive scale rides on the exponent's own multiplication.
  __device__ void weigh(Work work, int key, float (&rS)[kKeys / 2], Softmax& softmax,
                        bool has_mask_added = false) const {
    const bool is_scaled = p_.mask || !(p_.scale > 0);
    if (is_scaled && !has_mask_added) add_mask(work, key, rS);
    hide_unseen(work, key, rS);
    softmax.add(rS, is_scaled ? 1 : p_.scale);
  }

  __device__ void compute(Work work) {
    float rS[kKeys / 2], rO[kWidth / 2] = {};
    uint32_t rP[kKeys / 4];
    const auto narrow = [&] {
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) rP[i] = packed<T>(rS[2 * i], rS[2 * i + 1]);
    };
    Softmax softmax;
    Pack<T, 2> rMask[kKeys / 8];
    const bool has_pairs = kHasRoomForMask && p_.is_mask_in_pairs;
    if (has_pairs) load_first_mask(work, rMask);
    const char* sQ = q_.acquire() + group_ * kGroupRows * kRowBytes;
    start_scores<T, kWidth, kRows, kKeys>(sQ, k_.acquire(), rS);
    cute::warpgroup_wait<0>();
    hold(rS);
    k_.release();
    if (has_pairs) add_first_mask(rMask, rS);
    weigh(work, work.first_key, rS, softmax, has_pairs);
    narrow();
#pragma unroll 1
    for (int key = work.first_key + kKeys; key < work.end_key; key += kKeys) {
      const char* sK = k_.acquire();
      if (kGroups > 1) await_turn(group_);
      start_scores<T, kWidth, kRows, kKeys>(sQ, sK, rS);
      start_values<T, kWidth, kKeys>(rP, v_.acquire(), rO);
      if (kGroups > 1) pass_turn((group_ + 1) % kGroups);
      cute::warpgroup_wait<1>();
      hold(rS);
      k_.release();
      weigh(work, key, rS, softmax);
      cute::warpgroup_wait<0>();
      hold(rO), hold(rP);
      v_.release();
      narrow();
      softmax.rescale(rO);
    }
    q_.release();
    start_values<T, kWidth, kKeys>(rP, v_.acquire(), rO);
    const float shares[] = {softmax.share(0), softmax.share(1)};
    cute::warpgroup_wait<0>();
    hold(rO), hold(rP);
    v_.release();
    store(work, rO, shares);
  }

  // Neighbours swap pairs, so that four threads write a whole sector of 32 bytes.
  __device__ void store(Work work, const float (&rO)[kWidth / 2], const float (&shares)[2]) const {
    const bool is_odd = threadIdx.x % 2;
    const int column = is_odd * 8 + (threadIdx.x & 2) * 2;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int row = own_row(work) + 8 * h, left = row < p_.queries ? p_.size - column : 0;
      const int64_t token = int64_t{work.sequence} * p_.queries + row;
      T* gY = static_cast<T*>(p_.y) + (token * p_.heads + work.head) * p_.size + column;
#pragma unroll
      for (int i = 0; i < kWidth / 16; ++i) {
        const float* rOwn = rO + 8 * i + 2 * h;
        const uint32_t first = packed<T>(rOwn[0] * shares[h], rOwn[1] * shares[h]);
        const uint32_t second = packed<T>(rOwn[4] * shares[h], rOwn[5] * shares[h]);
        const uint32_t theirs = __shfl_xor_sync(~0u, is_odd ? first : second, 1);
        if (16 * i < left) {
          *reinterpret_cast<uint2*>(gY + 16 * i) =
              is_odd ? uint2{theirs, second} : uint2{first, theirs};
        }
      }
    }
  }

  const Problem& p_;
  Ring<kQueryStages, kQueryBytes> q_;
  Ring<kStages, kKeyBytes> k_, v_;
  const int group_;
};

}  // namespace flash_attention
