// Matches with Hopper's wgmma instruction on 1-bit operands. See shift_tiles.cuh.
//
// The tensor cores read the gallery directly from shared memory, where P, N and M of 32 templates occupy 206
// KB. Steps are stored consecutively, so 128 consecutive columns are those templates at four shifts. Probes
// are loaded from L1 directly into registers. Three warpgroups share the tensor cores without synchronizing,
// so while one loads or scores, the other two keep the tensor cores busy.
#include "cuda/shift_tiles.cuh"

namespace irisfast::cuda {
namespace {

constexpr int kGroupCount = 4;
constexpr int kBlockTemplates = 8 * kGroupCount;
constexpr int kWarpgroupSize = 128;
constexpr int kBlockThreads = 3 * kWarpgroupSize;
constexpr int kGroupPasses = 2 * kWarpgroupSize / kWarpSize;
constexpr int kBlockPasses = 2 * kBlockThreads / kWarpSize;
// The stagger prevents the warpgroups from all scoring at the same time.
constexpr int kStaggerNanoseconds = 4000;
constexpr int kHalfPlanes = 6;  // the low and high words of P, N and M

template <bool kNormalized>
__global__ void __launch_bounds__(kBlockThreads, 1)
    match_by_wgmma([[maybe_unused]] const __grid_constant__ ShiftTiles tiles) {
#if IRISFAST_HAS_WGMMA
  const int first_column = static_cast<int>(blockIdx.x) * kBlockTemplates;
  const int thread = static_cast<int>(threadIdx.x);
  const int first_pass = static_cast<int>(blockIdx.y) * tiles.passes_per_block;
  const int pass_end = tiles.get_pass_end(first_column + kBlockTemplates);
  const int steps = tiles.step_count();
  if (first_pass >= pass_end) return;

  const int half_plane_size = tiles.gallery_step_count() * kBlockTemplates;
  unsigned* gallery = get_shared_memory<unsigned>();  // [half plane][step][template][t]
#pragma unroll 4
  for (int i = thread; i < half_plane_size * kQuadSize; i += kBlockThreads) {
    const uint4 b = tiles.load_gallery_words(first_column + i / kQuadSize % kBlockTemplates,
                                             i / kQuadSize / kBlockTemplates, i % kQuadSize);
    const unsigned words[kHalfPlanes] = {b.x, b.y, b.z, b.w, b.x | b.z, b.y | b.w};
#pragma unroll
    for (int plane = 0; plane < kHalfPlanes; ++plane)
      gallery[plane * half_plane_size * kQuadSize + i] = words[plane];
  }
  fence_shared_memory_for_wgmma();
  __syncthreads();

  const SharedOperand ones(get_shared_memory<uint4>(), half_plane_size);
  const SharedOperand zeros = ones + 2 * half_plane_size;
  const SharedOperand masks = ones + 4 * half_plane_size;
  // The shuffle proves to the compiler that the value is uniform in a warp, so descriptors stay in uniform
  // registers.
  const int warpgroup = __shfl_sync(~0U, thread / kWarpgroupSize, 0);
  __nanosleep(warpgroup * kStaggerNanoseconds);
  for (int group_pass = first_pass + warpgroup * kGroupPasses; group_pass < pass_end;
       group_pass += kBlockPasses) {
    const int pass = group_pass + thread % kWarpgroupSize / kWarpSize * 2;
    int differing[16 * kGroupCount] = {};
    int compared[16 * kGroupCount] = {};
    const uint4* first = tiles.get_window(pass);
    const uint4* second = tiles.get_window(pass + 1);
    uint4 next_first = *first;
    uint4 next_second = *second;
#pragma unroll 1
    for (StepOrder order(tiles); order.remaining > 0;) {
      ProbeFragments a(next_first, next_second);
      const int columns = order.step * kBlockTemplates;
      order.advance(steps);
      next_first = first[order.offset];
      next_second = second[order.offset];
      wgmma_begin(a.ones, a.zeros, a.mask);
      wgmma_bits(differing, a.ones, zeros + columns);
      wgmma_bits(compared, a.mask, masks + columns);
      wgmma_bits(differing, a.zeros, ones + columns);
      wgmma_finish(differing, compared);
    }
    store_min_scores<kNormalized, kGroupCount>(tiles, pass, first_column, differing, compared);
  }
#else
  __trap();
#endif
}

}  // namespace

TileKernel select_wgmma_kernel(bool normalized) {
  return {normalized ? match_by_wgmma<true> : match_by_wgmma<false>, kBlockThreads, kBlockTemplates,
          kBlockPasses, kHalfPlanes * kBlockTemplates * sizeof(uint4)};
}

}  // namespace irisfast::cuda
