// The tiles that one persistent block takes, in order.
#pragma once

#include "kernels/fp8_batched_gemm/pipeline.cuh"

namespace fp8_gemm {

// It calls `visit(tile, rows, k_blocks)`. The valid rows end at `rows`, and a tile that has nothing
// to multiply gets no blocks of K. A cluster's tiles lie one below the other.
template <int kTileM, int kColumns>
class TileOrder {
  static constexpr int kBandRows = 2048;

 public:
  __device__ TileOrder(const Problem& p, int rank)
      : p_(p), rank_(rank), height_bits_(__ffs(kTileM * p.cluster) - 1) {}

  template <class Visit>
  __device__ void over_batch(Visit visit) const {
    const unsigned each = p_.m_tiles * p_.n_tiles;
#pragma unroll 1
    for (unsigned i = first(); i < each * p_.batch; i += step()) {
      const int2 at = corner(i % each, p_.m_tiles);
      const int batch = i / each, rows = valid_rows(p_, batch);
      visit(Tile{batch, at.x + rank_ * kTileM, at.y, batch}, rows, at.x < rows ? p_.k_blocks : 0);
    }
  }

  // The rows after the last expert's count as one more, with nothing to multiply.
  template <class Visit>
  __device__ void over_experts(Visit visit) const {
    unsigned i = first();  // among this expert's tiles
#pragma unroll 1
    for (int expert = 0, start = 0; expert <= p_.batch; ++expert) {
      const bool is_real = expert < p_.batch;
      const int end = is_real ? max(start, min(__ldg(p_.expert_ends + expert), p_.m)) : p_.m;
      const unsigned m_tiles = (end - start + (1 << height_bits_) - 1) >> height_bits_;
#pragma unroll 1
      for (; i < m_tiles * p_.n_tiles; i += step()) {
        const int2 at = corner(i, m_tiles);
        visit(Tile{is_real ? expert : 0, start + at.x + rank_ * kTileM, at.y, 0}, end,
              is_real ? p_.k_blocks : 0);
      }
      i -= m_tiles * p_.n_tiles, start = end;
    }
  }

 private:
  __device__ unsigned first() const { return blockIdx.x >> (p_.cluster - 1); }
  __device__ unsigned step() const { return gridDim.x >> (p_.cluster - 1); }

  // Down a band of rows, then across: the tiles in flight share their operands in L2.
  __device__ int2 corner(unsigned index, unsigned m_tiles) const {
    const unsigned band = kBandRows >> height_bits_, top = index / (band * p_.n_tiles) * band;
    const unsigned tall = min(band, m_tiles - top), place = index - top * p_.n_tiles;
    return {int((top + place % tall) << height_bits_), int(place / tall * kColumns)};
  }

  const Problem& p_;
  const int rank_, height_bits_;
};

}  // namespace fp8_gemm
