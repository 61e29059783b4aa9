// Expresses the search over shifts as a matrix product for tensor cores.
//
// With P = code & mask and N = ~code & mask, the counts are d = Pa.Nb + Na.Pb and n = Ma.Mb: three
// AND-popcount products.
//
// Step c of a product takes four columns that are 90 degrees apart, c, c + Q, c + 2Q and c + 3Q, one for each
// lane of a quad. A shift by one column is then a shift by one step for either operand, and costs only an
// address offset.
//
// The 32 shifts of a pass are split 8 x 4 between the operands. Row g of a tile is the probe, offset by -4g
// steps, and each gallery template occupies four columns of the tile, offset by 0 to 3 steps. A thread block
// therefore stores its gallery templates in shared memory once, unshifted, and streams thousands of probes
// from the L2 cache. Steps are visited four apart, which makes the eight rows one 512-byte sliding window in
// L1.
//
// Further shifts and the mirror image take further passes, each of which is packed as a separate probe.
#pragma once

#include "cuda/device_block.cuh"

namespace irisfast::cuda {

constexpr int kProbeShifts = 8;
constexpr int kGalleryShifts = 4;
constexpr int kPassShifts = kProbeShifts * kGalleryShifts;
constexpr int kQuadSize = 4;
constexpr int kMaxSteps = 64;

struct ShiftTiles {
  DeviceBlock block;
  int first_row;   // the first probe in packed_probes
  int pass_count;  // the total over all packed probes
  int passes_per_block;
  uint4* packed_probes;  // [pass][step % 4][step / 4 + 7 - g][t]: the low and high word of P, then of N

  IRISFAST_INLINE int step_count() const { return block.config.shape.columns / kQuadSize; }
  IRISFAST_INLINE int gallery_step_count() const { return step_count() + kGalleryShifts - 1; }
  IRISFAST_INLINE int slot_count() const { return ceil_div(step_count(), kGalleryShifts) + kProbeShifts - 1; }
  IRISFAST_INLINE int pass_size() const { return kGalleryShifts * slot_count() * kQuadSize; }
  IRISFAST_INLINE int passes_per_view() const { return ceil_div(block.config.shift_count(), kPassShifts); }
  IRISFAST_INLINE int passes_per_probe() const { return passes_per_view() * block.config.view_count(); }

  IRISFAST_INLINE int get_probe_row(int pass) const { return first_row + pass / passes_per_probe(); }
  IRISFAST_INLINE bool is_mirrored(int pass) const { return pass % passes_per_probe() >= passes_per_view(); }
  IRISFAST_INLINE int first_shift(int pass) const {
    return block.config.min_shift + pass % passes_per_view() * kPassShifts;
  }

  // Returns the end of this thread block's passes, given the end of its gallery columns.
  __device__ __forceinline__ int get_pass_end(int column_end) const {
    std::int64_t end = minimum<int>(pass_count, (blockIdx.y + 1) * passes_per_block);
    if (block.reductions.triangle) {
      const std::int64_t row_end =
          block.reductions.first_gallery + column_end - 1 - block.reductions.first_probe;
      end = minimum(end, maximum<std::int64_t>(row_end - first_row, 0) * passes_per_probe());
    }
    return static_cast<int>(end);
  }

  // Returns this lane's address in the window of step 0. A pass past the end reads the last pass, and its
  // result is never stored.
  __device__ __forceinline__ const uint4* get_window(int pass) const {
    const int lane = static_cast<int>(threadIdx.x % kWarpSize);
    return packed_probes + minimum(pass, pass_count - 1) * pass_size() +
           (kProbeShifts - 1 - lane / kQuadSize) * kQuadSize + lane % kQuadSize;
  }

  // Loads lane t's part of one step of a gallery template, in the word order of `packed_probes`.
  __device__ __forceinline__ uint4 load_gallery_words(int column, int step, int t) const;
};

__device__ __forceinline__ uint4 split_masked_word(MaskedWord cell) {
  const Word ones = cell.code & cell.mask;
  const Word zeros = ~cell.code & cell.mask;
  return make_uint4(static_cast<unsigned>(ones), static_cast<unsigned>(ones >> 32),
                    static_cast<unsigned>(zeros), static_cast<unsigned>(zeros >> 32));
}

__device__ __forceinline__ uint4 ShiftTiles::load_gallery_words(int column, int step, int t) const {
  const CodeShape& shape = block.config.shape;
  const Word* words = block.gallery + minimum(column, block.columns - 1) * shape.template_word_count();
  return split_masked_word(
      load_masked_word(words, shape, 0, (step + t * step_count()) % shape.columns, false));
}

// Iterates over steps 0, 4, 8, ..., then 1, 5, 9, ..., and tracks the offset of each step from a window.
struct StepOrder {
  int remaining;
  int phase_size;
  int step = 0;
  int offset = 0;

  __device__ __forceinline__ explicit StepOrder(const ShiftTiles& tiles)
      : remaining(tiles.step_count()), phase_size(tiles.slot_count() * kQuadSize) {}

  // After the last step the offset is still inside the pass, so loads can run one step ahead.
  __device__ __forceinline__ void advance(int steps) {
    --remaining;
    step += kGalleryShifts;
    if (step >= steps) step = (step + 1) % kGalleryShifts;
    offset = (step & 3) * phase_size + (step & ~3);
  }
};

// The a fragments of two passes, which are rows 0 to 7 and 8 to 15.
struct ProbeFragments {
  uint4 ones, zeros, mask;

  __device__ __forceinline__ ProbeFragments(const uint4& first, const uint4& second)
      : ones(make_uint4(first.x, second.x, first.y, second.y)),
        zeros(make_uint4(first.z, second.z, first.w, second.w)),
        mask(make_uint4(ones.x | zeros.x, ones.y | zeros.y, ones.z | zeros.z, ones.w | zeros.w)) {}
};

// Merges the minimum scores of passes `pass` and `pass` + 1 against 8 * kGroupCount templates into the
// distances, which start as NaN. The c fragment of gallery shift v and group j is at 4 * (v * kGroupCount +
// j). An integer atomicMin suffices, because non-negative floats are ordered like their bit patterns and NaN
// follows all of them.
template <bool kNormalized, int kGroupCount>
__device__ __forceinline__ void store_min_scores(const ShiftTiles& tiles, int pass, int first_column,
                                                 const int (&differing)[16 * kGroupCount],
                                                 const int (&compared)[16 * kGroupCount]) {
  const DeviceBlock& block = tiles.block;
  const int g = static_cast<int>(threadIdx.x % kWarpSize) / kQuadSize;
  const int t = static_cast<int>(threadIdx.x % kQuadSize);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int remaining_shifts = block.config.max_shift - tiles.first_shift(pass + half) - kGalleryShifts * g;
    // Lane g keeps the result of group g / 2, column 2t + g % 2.
    float lane_score = kNoScore;
#pragma unroll
    for (int j = 0; j < 2 * kGroupCount; ++j) {
      float min_score = kNoScore;
#pragma unroll
      for (int v = 0; v < kGalleryShifts; ++v) {
        const int index = 4 * (v * kGroupCount + j / 2) + 2 * half + j % 2;
        const float score = compute_simple_score<kNormalized, CountMath>(
            static_cast<float>(differing[index]), static_cast<float>(compared[index]), block.config);
        if (v <= remaining_shifts) min_score = fminf(min_score, score);
      }
      for (int step = kQuadSize; step < kWarpSize; step *= 2)
        min_score = fminf(min_score, __shfl_xor_sync(~0U, min_score, step));
      if (j == g) lane_score = min_score;
    }
    const int column = first_column + g / 2 * 8 + 2 * t + g % 2;
    if (lane_score != kNoScore && pass + half < tiles.pass_count && column < block.columns) {
      atomicMin(reinterpret_cast<unsigned*>(block.distances +
                                            tiles.get_probe_row(pass + half) * block.stride + column),
                __float_as_uint(lane_score));
    }
  }
}

// A tensor-core kernel and the shape of its thread block.
struct TileKernel {
  void (*function)(ShiftTiles);
  // The threads and the gallery templates of one thread block.
  int threads, template_count;
  // The number of passes that the block's warps process at once.
  int pass_count;
  // The shared memory for each of the gallery_step_count() steps.
  int step_bytes;
};

TileKernel select_mma_kernel(bool bytes, bool normalized);
TileKernel select_wgmma_kernel(bool normalized);

}  // namespace irisfast::cuda
