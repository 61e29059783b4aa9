// Matches with mma.sync, on 1-bit operands for Ampere and Ada and on int8 operands for Blackwell. See
// shift_tiles.cuh.
//
// A warp accumulates both counts for 4 passes x 16 templates x 32 shifts in 128 registers per lane, so a step
// needs only 12 loads for 48 products. The 16 templates occupy 69 KB of shared memory, which all of these
// GPUs have.
#include "cuda/shift_tiles.cuh"

namespace irisfast::cuda {
namespace {

constexpr int kGroupCount = 2;
constexpr int kBlockTemplates = 8 * kGroupCount;
constexpr int kTileCount = 2;
constexpr int kWarpPasses = 2 * kTileCount;
constexpr int kFragmentCount = kGalleryShifts * kGroupCount;
constexpr int kStepWords = kBlockTemplates * kQuadSize;

using Accumulators = int[kTileCount][4 * kFragmentCount];

__device__ __forceinline__ void multiply_bits(const uint4 (&probes)[kWarpPasses], const uint4* gallery,
                                              Accumulators& differing, Accumulators& compared) {
#pragma unroll
  for (int j = 0; j < kFragmentCount; ++j) {
    const uint4 b = gallery[j * kWarpSize];
#pragma unroll
    for (int tile = 0; tile < kTileCount; ++tile) {
      const ProbeFragments a(probes[2 * tile], probes[2 * tile + 1]);
      mma_bits(&differing[tile][4 * j], a.ones, make_uint2(b.z, b.w));
      mma_bits(&compared[tile][4 * j], a.mask, make_uint2(b.x | b.z, b.y | b.w));
      mma_bits(&differing[tile][4 * j], a.zeros, make_uint2(b.x, b.y));
    }
  }
}

// Expands bit `bit` of each byte of P and N to a byte: +1, -1 or 0 in x and y, and the mask in z and w.
__device__ __forceinline__ uint4 expand_bits(const uint4& words, int bit) {
  const auto extract_bit = [bit](unsigned word) { return word >> bit & 0x01010101U; };
  return make_uint4(extract_bit(words.x) + 0xFF * extract_bit(words.z),
                    extract_bit(words.y) + 0xFF * extract_bit(words.w),
                    extract_bit(words.x) + extract_bit(words.z), extract_bit(words.y) + extract_bit(words.w));
}

// With signed bytes, two products suffice: the compared bits, and the agreeing minus the differing bits.
__device__ __forceinline__ void multiply_bytes(const uint4 (&probes)[kWarpPasses], const uint4* gallery,
                                               Accumulators& signed_sums, Accumulators& compared) {
#pragma unroll 1
  for (int bit = 0; bit < 8; ++bit) {
#pragma unroll
    for (int j = 0; j < kFragmentCount; ++j) {
      const uint4 b = expand_bits(gallery[j * kWarpSize], bit);
#pragma unroll
      for (int tile = 0; tile < kTileCount; ++tile) {
        const uint4 first = expand_bits(probes[2 * tile], bit);
        const uint4 second = expand_bits(probes[2 * tile + 1], bit);
        mma_bytes(&signed_sums[tile][4 * j], make_uint4(first.x, second.x, first.y, second.y),
                  make_uint2(b.x, b.y));
        mma_bytes(&compared[tile][4 * j], make_uint4(first.z, second.z, first.w, second.w),
                  make_uint2(b.z, b.w));
      }
    }
  }
}

template <bool kBytes, bool kNormalized>
__global__ void __launch_bounds__(kDefaultBlockSize, 1)
    match_by_mma(const __grid_constant__ ShiftTiles tiles) {
  const int first_column = static_cast<int>(blockIdx.x) * kBlockTemplates;
  const int thread = static_cast<int>(threadIdx.x);
  const int first_pass = static_cast<int>(blockIdx.y) * tiles.passes_per_block;
  const int pass_end = tiles.get_pass_end(first_column + kBlockTemplates);
  const int steps = tiles.step_count();
  if (first_pass >= pass_end) return;

  uint4* gallery = get_shared_memory<uint4>();  // [step][template][t]
  for (int i = thread; i < tiles.gallery_step_count() * kStepWords; i += kDefaultBlockSize) {
    gallery[i] =
        tiles.load_gallery_words(first_column + i % kStepWords / kQuadSize, i / kStepWords, i % kQuadSize);
  }
  __syncthreads();

  for (int pass = first_pass + thread / kWarpSize * kWarpPasses; pass < pass_end;
       pass += kDefaultBlockSize / kWarpSize * kWarpPasses) {
    Accumulators differing = {};
    Accumulators compared = {};
    const uint4* windows[kWarpPasses];
    uint4 next[kWarpPasses];
#pragma unroll
    for (int i = 0; i < kWarpPasses; ++i) {
      windows[i] = tiles.get_window(pass + i);
      next[i] = *windows[i];
    }
#pragma unroll 1
    for (StepOrder order(tiles); order.remaining > 0;) {
      const uint4* columns = gallery + order.step * kStepWords + thread % kWarpSize;
      order.advance(steps);
      uint4 probes[kWarpPasses];
#pragma unroll
      for (int i = 0; i < kWarpPasses; ++i) {
        probes[i] = next[i];
        next[i] = windows[i][order.offset];
      }
      if constexpr (kBytes) {
        multiply_bytes(probes, columns, differing, compared);
      } else {
        multiply_bits(probes, columns, differing, compared);
      }
    }
#pragma unroll
    for (int tile = 0; tile < kTileCount; ++tile) {
#pragma unroll
      for (int i = 0; kBytes && i < 4 * kFragmentCount; ++i)
        differing[tile][i] = (compared[tile][i] - differing[tile][i]) >> 1;
      store_min_scores<kNormalized, kGroupCount>(tiles, pass + 2 * tile, first_column, differing[tile],
                                                 compared[tile]);
    }
  }
}

}  // namespace

TileKernel select_mma_kernel(bool bytes, bool normalized) {
  const auto function = bytes ? (normalized ? match_by_mma<true, true> : match_by_mma<true, false>)
                              : (normalized ? match_by_mma<false, true> : match_by_mma<false, false>);
  return {function, kDefaultBlockSize, kBlockTemplates, kDefaultBlockSize / kWarpSize * kWarpPasses,
          kStepWords * sizeof(uint4)};
}

}  // namespace irisfast::cuda
