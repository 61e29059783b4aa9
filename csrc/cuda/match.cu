#include <algorithm>

#include "common/template_set.h"
#include "cuda/device_block.cuh"

namespace irisfast::cuda {
namespace {

// Below this number of pairs, the popcount kernel finishes before a tensor-core block has staged its gallery.
constexpr std::int64_t kMinTensorCorePairs = 2048;

// Returns the templates as one contiguous device array. They are copied only if they are not one already.
const Word* stage_on_device(DeviceSession& session, std::span<const TemplateChunk> chunks, std::int64_t count,
                            const CodeShape& shape) {
  if (chunks.size() == 1) return session.stage_input(chunks[0].words, count * shape.template_word_count());
  Word* concatenated = session.allocate<Word>(count * shape.template_word_count());
  Word* next = concatenated;
  for (const TemplateChunk& chunk : chunks) {
    session.copy(next, chunk.words, chunk.count * shape.template_word_count() * sizeof(Word));
    next += chunk.count * shape.template_word_count();
  }
  return concatenated;
}

CudaAlgorithm select_algorithm(const DeviceBlock& block, const DeviceInfo& device_info,
                               CudaAlgorithm requested) {
  if (!fits_tensor_cores(block.config)) return CudaAlgorithm::kPopcount;
  if (requested == CudaAlgorithm::kAuto) {
    if (std::int64_t{block.rows} * block.columns < kMinTensorCorePairs) return CudaAlgorithm::kPopcount;
    // From Blackwell on, 1-bit products are emulated and slower than int8.
    requested = device_info.major_version >= 10 ? CudaAlgorithm::kByteMma : CudaAlgorithm::kWarpgroupMma;
  }
  return requested == CudaAlgorithm::kWarpgroupMma &&
                 !(IRISFAST_BUILT_FOR_HOPPER && device_info.major_version == 9)
             ? CudaAlgorithm::kBitMma
             : requested;
}

}  // namespace

void match_block(DeviceStream device_stream, const MatchConfig& config, std::span<const TemplateChunk> probes,
                 std::span<const TemplateChunk> gallery, const BlockReductions& requested,
                 CudaAlgorithm algorithm) {
  const auto rows = static_cast<int>(TemplateSet(probes, config.shape).size());
  const auto columns = static_cast<int>(TemplateSet(gallery, config.shape).size());
  if (rows == 0 || columns == 0) return;
  DeviceSession session(device_stream);
  const bool in_place = requested.matrix != nullptr && !DeviceSession::is_on_host(requested.matrix);
  DeviceBlock block{
      config,
      stage_on_device(session, probes, rows, config.shape),
      stage_on_device(session, gallery, columns, config.shape),
      rows,
      columns,
      in_place ? requested.matrix : session.allocate<float>(static_cast<std::size_t>(rows) * columns),
      in_place ? requested.matrix_stride : columns,
      requested};
  BlockReductions& staged = block.reductions;
  staged.probe_labels = session.stage_input(requested.probe_labels, rows);
  staged.gallery_labels = session.stage_input(requested.gallery_labels, columns);
  staged.probe_neighbours =
      session.stage_in_out(requested.probe_neighbours, static_cast<std::size_t>(rows) * requested.k);
  staged.gallery_neighbours =
      session.stage_in_out(requested.gallery_neighbours, static_cast<std::size_t>(columns) * requested.k);
  staged.histograms = session.stage_in_out(requested.histograms, 2 * kHistogramSize);
  if (requested.hits != nullptr) {
    staged.hits = session.allocate<Hit>(requested.hit_capacity);
    staged.hit_count = session.stage_in_out(requested.hit_count, 1);
  }

  algorithm = select_algorithm(block, session.device_info(), algorithm);
  if (algorithm == CudaAlgorithm::kPopcount) {
    score_by_popcount(session, block);
  } else {
    score_by_tensor_cores(session, block, algorithm);
  }
  reduce_block(session, block);
  session.finish();

  if (requested.matrix != nullptr && !in_place) {
    session.copy_rows(requested.matrix, requested.matrix_stride * sizeof(float), block.distances,
                      columns * sizeof(float), rows);
  }
  if (requested.hits != nullptr) {
    session.copy(requested.hits, staged.hits,
                 std::min(*requested.hit_count, requested.hit_capacity) * sizeof(Hit));
  }
  session.finish();
}

}  // namespace irisfast::cuda
