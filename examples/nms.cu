// Non-maximum suppression in three launches. A box is (x1, y1, x2, y2).
#include <cstdint>

// Sorts by counting: a box's place is the number of boxes that come before it. NaN comes first.
__global__ void rank_boxes(const float* scores, int* order, int n) {
  const int own = blockIdx.x * blockDim.x + threadIdx.x;
  if (own >= n) return;
  const auto key = [&](int i) { return isnan(scores[i]) ? INFINITY : scores[i]; };
  const float score = key(own);
  int place = 0;
  for (int other = 0; other < n; ++other) {
    place += key(other) > score || (key(other) == score && other < own);
  }
  order[place] = own;
}

__device__ float area(float4 box) { return __fmul_rn(box.z - box.x, box.w - box.y); }

__device__ float intersection_over_union(float4 a, float4 b) {
  const float width = fmaxf(fminf(a.z, b.z) - fmaxf(a.x, b.x), 0);
  const float height = fmaxf(fminf(a.w, b.w) - fmaxf(a.y, b.y), 0);
  const float shared = __fmul_rn(width, height);
  return shared / (area(a) + area(b) - shared);
}

// Sets a bit for each box of a lower score that a box would suppress. A warp writes one word.
__global__ void find_overlaps(const float4* boxes, const int* order, uint32_t* overlaps, int n,
                              float threshold) {
  const int row = blockIdx.x, column = blockIdx.y * blockDim.x + threadIdx.x;
  const bool overlaps_row =
      column > row && column < n &&
      intersection_over_union(boxes[order[row]], boxes[order[column]]) > threshold;
  const uint32_t word = __ballot_sync(~0u, overlaps_row);
  if (column % 32 == 0 && column < n) overlaps[int64_t{row} * ((n + 31) / 32) + column / 32] = word;
}

// One block goes down the scores, with a bit in shared memory for each box that is suppressed.
__global__ void sweep(const int* order, const uint32_t* overlaps, int* keep, int* count, int n) {
  extern __shared__ uint32_t suppressed[];
  const int words = (n + 31) / 32;
  for (int word = threadIdx.x; word < words; word += blockDim.x) suppressed[word] = 0;
  __syncthreads();
  int kept = 0;
  for (int row = 0; row < n; ++row) {
    if (suppressed[row / 32] >> row % 32 & 1) continue;
    if (threadIdx.x == 0) keep[kept] = order[row];
    ++kept;
    __syncthreads();  // no thread is still reading the bits of earlier rows
    for (int word = row / 32 + threadIdx.x; word < words; word += blockDim.x) {
      suppressed[word] |= overlaps[int64_t{row} * words + word];
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) *count = kept;
}
