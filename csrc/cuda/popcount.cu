// Matches by population count. It handles listed pairs, small blocks, code shapes that do not fit the tensor
// cores, and the open-iris score. Each warp takes one pair and each lane one shift, so probe loads are
// coalesced and gallery loads are broadcasts.
#include <algorithm>
#include <vector>

#include "common/template_set.h"
#include "cuda/device_block.cuh"

namespace irisfast::cuda {
namespace {

struct PairPointers {
  const Word *probe, *gallery;
};

__device__ BitCounts count_bits(const CodeShape& shape, PairPointers pair, int shift, bool mirrored,
                                int first, int end) {
  BitCounts counts{};
  for (int plane = 0; plane < shape.plane_count(); ++plane) {
    int probe_column = wrap_index(first - shift, shape.columns);
#pragma unroll 4
    for (int column = first; column < end; ++column) {
      const MaskedWord probe = load_masked_word(pair.probe, shape, plane, probe_column, mirrored);
      const MaskedWord gallery = load_masked_word(pair.gallery, shape, plane, column, false);
      counts.compared += __popcll(probe.mask & gallery.mask);
      counts.differing += __popcll((probe.code ^ gallery.code) & probe.mask & gallery.mask);
      probe_column = probe_column + 1 == shape.columns ? 0 : probe_column + 1;
    }
  }
  return counts;
}

// Every lane of the warp must call this function, and every lane receives the result.
__device__ Alignment find_best_alignment(const MatchConfig& config, PairPointers pair) {
  const CodeShape& shape = config.shape;
  Alignment best;
  for (int i = static_cast<int>(threadIdx.x % kWarpSize); i < config.shift_count() * config.view_count();
       i += kWarpSize) {
    const int shift = config.min_shift + i % config.shift_count();
    const bool mirrored = i >= config.shift_count();
    const Alignment candidate = score_alignment(
        config, shift, mirrored, count_bits(shape, pair, shift, mirrored, 0, config.split_column()),
        count_bits(shape, pair, shift, mirrored, config.split_column(), shape.columns));
    if (candidate.is_better_than(best)) best = candidate;
  }
  for (int step = kWarpSize / 2; step > 0; step /= 2) {
    const Alignment other{__shfl_xor_sync(~0U, best.score, step), __shfl_xor_sync(~0U, best.rank, step),
                          __shfl_xor_sync(~0U, best.compared, step)};
    if (other.is_better_than(best)) best = other;
  }
  return best;
}

__global__ void score_block(DeviceBlock block) {
  const std::int64_t pair = get_thread_index() / kWarpSize;
  const std::int64_t row = pair / block.columns;
  const std::int64_t column = pair % block.columns;
  if (row >= block.rows || column < block.reductions.first_column(row)) return;
  const std::size_t words = block.config.shape.template_word_count();
  const Alignment best =
      find_best_alignment(block.config, {block.probes + row * words, block.gallery + column * words});
  if (threadIdx.x % kWarpSize == 0)
    block.distances[row * block.stride + column] = score_to_distance(block.config, best.score);
}

__global__ void score_pairs(MatchConfig config, const PairPointers* pairs, std::int64_t count,
                            MatchResult* out) {
  const std::int64_t pair = get_thread_index() / kWarpSize;
  if (pair >= count) return;
  const Alignment best = find_best_alignment(config, pairs[pair]);
  if (threadIdx.x % kWarpSize == 0) out[pair] = make_match_result(config, best);
}

// Copies the distinct templates that `member` references to the device and updates the pointers, so that
// unused templates are not transferred.
void upload_templates(DeviceSession& session, std::vector<PairPointers>& pairs,
                      const Word* PairPointers::* member, std::size_t words) {
  std::vector<const Word*> used(pairs.size());
  std::transform(pairs.begin(), pairs.end(), used.begin(),
                 [&](const PairPointers& pair) { return pair.*member; });
  std::sort(used.begin(), used.end());
  used.erase(std::unique(used.begin(), used.end()), used.end());
  std::vector<Word> gathered;
  gathered.reserve(used.size() * words);
  for (const Word* first : used) gathered.insert(gathered.end(), first, first + words);
  const Word* copied = session.stage_input(gathered.data(), gathered.size());
  for (PairPointers& pair : pairs) {
    pair.*member = copied + (std::lower_bound(used.begin(), used.end(), pair.*member) - used.begin()) * words;
  }
}

}  // namespace

void score_by_popcount(DeviceSession& session, const DeviceBlock& block) {
  session.launch_threads(score_block, std::int64_t{block.rows} * block.columns * kWarpSize, block);
}

void match_pairs(DeviceStream device_stream, const MatchConfig& config,
                 std::span<const TemplateChunk> probe_chunks, std::span<const TemplateChunk> gallery_chunks,
                 std::span<const IndexPair> pairs, MatchResult* out) {
  if (pairs.empty()) return;
  DeviceSession session(device_stream);
  const TemplateSet probes(probe_chunks, config.shape);
  const TemplateSet gallery(gallery_chunks, config.shape);
  std::vector<PairPointers> addresses;
  for (const IndexPair& pair : pairs) addresses.push_back({probes[pair.probe], gallery[pair.gallery]});
  for (const auto member : {&PairPointers::probe, &PairPointers::gallery}) {
    if (DeviceSession::is_on_host(addresses[0].*member))
      upload_templates(session, addresses, member, config.shape.template_word_count());
  }
  const auto count = static_cast<std::int64_t>(pairs.size());
  session.launch_threads(score_pairs, count * kWarpSize, config, session.stage_input(addresses.data(), count),
                         count, session.stage_output(out, count));
  session.finish();
}

}  // namespace irisfast::cuda
