#include "cuda/shift_tiles.cuh"

namespace irisfast::cuda {
namespace {

// This many packed passes occupy 190 MB.
constexpr int kMaxPasses = 1 << 15;
// This many passes amortize staging the gallery and still fit in the L2 cache.
constexpr int kMaxBlockPasses = 768;
// With this many waves of thread blocks, the last partial wave leaves little of the GPU idle.
constexpr int kMinWaves = 8;

__global__ void pack_probes(ShiftTiles tiles) {
  const auto index = static_cast<int>(get_thread_index());
  const auto pass = index / tiles.pass_size();
  if (pass >= tiles.pass_count) return;
  const int position = index % tiles.pass_size() / kQuadSize;
  const int t = index % kQuadSize;
  const int step =
      position / tiles.slot_count() + kGalleryShifts * (position % tiles.slot_count() - (kProbeShifts - 1));
  const CodeShape& shape = tiles.block.config.shape;
  const int column = wrap_index(step + t * tiles.step_count() - tiles.first_shift(pass), shape.columns);
  const Word* probe = tiles.block.probes + tiles.get_probe_row(pass) * shape.template_word_count();
  tiles.packed_probes[index] =
      split_masked_word(load_masked_word(probe, shape, 0, column, tiles.is_mirrored(pass)));
}

__global__ void clear_distances(DeviceBlock block) {
  const auto column = static_cast<int>(get_thread_index());
  for (auto row = static_cast<int>(blockIdx.y); row < block.rows && column < block.columns;
       row += static_cast<int>(gridDim.y)) {
    block.distances[row * block.stride + column] = NAN;
  }
}

}  // namespace

bool fits_tensor_cores(const MatchConfig& config) {
  const CodeShape& shape = config.shape;
  return config.has_simple_score() && shape.plane_count() == 1 && shape.columns % kQuadSize == 0 &&
         shape.columns <= kQuadSize * kMaxSteps;
}

void score_by_tensor_cores(DeviceSession& session, const DeviceBlock& block, CudaAlgorithm algorithm) {
  const bool normalized = block.config.score == Score::kNormalized;
  const TileKernel kernel = algorithm == CudaAlgorithm::kWarpgroupMma
                                ? select_wgmma_kernel(normalized)
                                : select_mma_kernel(algorithm == CudaAlgorithm::kByteMma, normalized);
  session.launch(clear_distances, dim3(ceil_div(block.columns, kDefaultBlockSize), ceil_div(block.rows, 16)),
                 kDefaultBlockSize, 0, block);

  ShiftTiles tiles{block, 0, 0, 0, nullptr};
  const int max_rows = minimum(block.rows, kMaxPasses / tiles.passes_per_probe());
  tiles.packed_probes = session.allocate<uint4>(static_cast<std::size_t>(max_rows) *
                                                tiles.passes_per_probe() * tiles.pass_size());
  const int grid_width = ceil_div(block.columns, kernel.template_count);
  for (; tiles.first_row < block.rows; tiles.first_row += max_rows) {
    tiles.pass_count = minimum(max_rows, block.rows - tiles.first_row) * tiles.passes_per_probe();
    const int grid_height = maximum(ceil_div(tiles.pass_count, kMaxBlockPasses),
                                    kMinWaves * session.device_info().multiprocessor_count / grid_width);
    tiles.passes_per_block = round_up(ceil_div(tiles.pass_count, grid_height), kernel.pass_count);
    session.launch_threads(pack_probes, tiles.pass_count * tiles.pass_size(), tiles);
    session.launch(kernel.function, dim3(grid_width, ceil_div(tiles.pass_count, tiles.passes_per_block)),
                   kernel.threads, kernel.step_bytes * tiles.gallery_step_count(), tiles);
  }
}

}  // namespace irisfast::cuda
