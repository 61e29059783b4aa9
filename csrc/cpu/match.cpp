#include "cpu/match.h"

#include <algorithm>
#include <vector>

#include "common/template_set.h"
#include "cpu/pair_matcher.h"
#include "cpu/residues.h"
#include "cpu/workspace.h"

namespace irisfast::cpu {
namespace {

// A spectrum is 16 times the size of its template. These limits bound the spectra in memory to 80 MB; none is
// stored between calls.
constexpr int kMaxProbeSpectra = 1024;
constexpr int kMaxGallerySpectra = 128;
// The number of gallery templates that stay in the cache while each probe is matched against them by
// popcount.
constexpr int kPopcountColumns = 64;

struct HostBlock {
  const MatchConfig& config;
  TemplateSet probes, gallery;
  const BlockReductions& reductions;
  const std::uint8_t* stop;

  bool is_cancelled() const { return stop != nullptr && __atomic_load_n(stop, __ATOMIC_RELAXED) != 0; }
};

// Applies every reduction to the distances from probe `row` to the `count` gallery templates that start at
// `first`.
void reduce_row(const BlockReductions& reductions, std::int64_t row, std::int64_t first, int count,
                const float* distances) {
  const BlockReductions outputs = reductions;
  if (outputs.matrix != nullptr)
    std::copy_n(distances, count, outputs.matrix + row * outputs.matrix_stride + first);
  const auto for_each_pair = [&](auto visit) {
    for (auto column = std::max(first, outputs.first_column(row)); column < first + count; ++column) {
      visit(column, distances[column - first]);
    }
  };
  if (outputs.histograms != nullptr) {
    for_each_pair([&](auto column, float distance) {
      ++outputs.histograms[outputs.is_genuine(row, column) * kHistogramSize + compute_bin_index(distance)];
    });
  }
  if (outputs.probe_neighbours != nullptr) {
    for_each_pair([&](auto column, float distance) {
      if (outputs.is_candidate(row, column))
        insert_neighbour(outputs.probe_neighbours + row * outputs.k, outputs.k,
                         make_neighbour_key(distance, outputs.first_gallery + column));
    });
  }
  if (outputs.gallery_neighbours != nullptr) {
    for_each_pair([&](auto column, float distance) {
      if (outputs.is_candidate(row, column))
        insert_neighbour(outputs.gallery_neighbours + column * outputs.k, outputs.k,
                         make_neighbour_key(distance, outputs.first_probe + row));
    });
  }
  if (outputs.hits != nullptr) {
    for_each_pair([&](auto column, float distance) {
      if (!(distance <= outputs.threshold) || !outputs.is_candidate(row, column)) return;
      if (*outputs.hit_count < outputs.hit_capacity)
        outputs.hits[*outputs.hit_count] = outputs.make_hit(row, column, distance);
      ++*outputs.hit_count;
    });
  }
}

void match_by_popcount(const HostBlock& block) {
  PairMatcher matcher(block.config);
  const std::int64_t columns = block.gallery.size();
  float distances[kPopcountColumns];
  for (std::int64_t first = 0; first < columns; first += kPopcountColumns) {
    const std::int64_t stop = std::min(first + kPopcountColumns, columns);
    for (std::int64_t row = 0; row < block.probes.size() && !block.is_cancelled(); ++row) {
      const std::int64_t start = std::max(first, block.reductions.first_column(row));
      if (start >= stop) break;
      matcher.set_probe(block.probes[row]);
      for (std::int64_t column = start; column < stop; ++column) {
        const Alignment best =
            matcher.match(block.gallery[column], block.gallery[std::min(column + 1, columns - 1)]);
        distances[column - start] = score_to_distance(block.config, best.score);
      }
      reduce_row(block.reductions, row, start, static_cast<int>(stop - start), distances);
    }
  }
}

// Matches a block by number-theoretic transform. A row is one view of a probe: with mirroring, each probe
// occupies two consecutive rows.
class TransformMatcher {
 public:
  explicit TransformMatcher(const HostBlock& block)
      : block_(block),
        kernels_(get_kernels().transform),
        view_count_(block.config.view_count()),
        fallback_matcher_(block.config),
        scores_(static_cast<std::size_t>(kernels_.block_rows) * kernels_.block_columns),
        workspace_(kernels_.scratch_bytes + get_spectra_offset(kMaxGallerySpectra + compute_rows_per_pass())),
        gallery_spectra_(workspace_.data() + kernels_.scratch_bytes),
        probe_spectra_(gallery_spectra_ + get_spectra_offset(kMaxGallerySpectra)) {}

  void run() {
    const std::int64_t total_rows = block_.probes.size() * view_count_;
    const std::int64_t total_columns = block_.gallery.size();
    const std::int64_t max_rows = compute_rows_per_pass();
    for (std::int64_t row_offset = 0; row_offset < total_rows && !block_.is_cancelled();
         row_offset += max_rows) {
      const auto rows = static_cast<int>(std::min(max_rows, total_rows - row_offset));
      compute_spectra(TemplateRole::kProbe, row_offset, rows);
      for (std::int64_t column_offset = first_column(row_offset);
           column_offset < total_columns && !block_.is_cancelled(); column_offset += kMaxGallerySpectra) {
        const auto columns =
            static_cast<int>(std::min<std::int64_t>(kMaxGallerySpectra, total_columns - column_offset));
        compute_spectra(TemplateRole::kGallery, column_offset, columns);
        match_spectra(row_offset, rows, column_offset, columns);
      }
    }
  }

 private:
  int compute_rows_per_pass() const {
    const std::int64_t rows = block_.probes.size() * view_count_;
    const std::int64_t pass_count = ceil_div<std::int64_t>(rows, kMaxProbeSpectra);
    return round_up(static_cast<int>(ceil_div(rows, pass_count)), kernels_.lanes);
  }
  std::size_t get_spectra_offset(int template_count) const {
    return template_count / kernels_.lanes * kernels_.spectra_bytes;
  }
  std::int64_t first_column(std::int64_t row) const {
    return block_.reductions.first_column(row / view_count_);
  }

  void compute_spectra(TemplateRole role, std::int64_t first, int count) {
    const bool probes = role == TemplateRole::kProbe;
    const int views = probes ? view_count_ : 1;
    for (int offset = 0; offset < (probes ? count : round_up(count, kernels_.tile_columns));
         offset += kernels_.lanes) {
      TemplateView group[kMaxLanes];
      const int size = std::clamp(count - offset, 0, kernels_.lanes);
      for (int lane = 0; lane < size; ++lane) {
        const std::int64_t index = first + offset + lane;
        group[lane] = {(probes ? block_.probes : block_.gallery)[index / views], index % views == 1};
      }
      kernels_.compute_spectra(block_.config, role, group, size,
                               (probes ? probe_spectra_ : gallery_spectra_) + get_spectra_offset(offset));
    }
  }

  void match_spectra(std::int64_t row_offset, int rows, std::int64_t column_offset, int columns) {
    for (int i = 0; i < rows && !block_.is_cancelled(); i += kernels_.block_rows) {
      for (int j = 0; j < columns; j += kernels_.block_columns) {
        const int height = std::min(kernels_.block_rows, rows - i);
        const int width = std::min(kernels_.block_columns, columns - j);
        if (first_column(row_offset + i) >= column_offset + j + width) continue;
        kernels_.correlate(block_.config, probe_spectra_ + get_spectra_offset(i), height,
                           gallery_spectra_ + get_spectra_offset(j), width, workspace_.data(),
                           scores_.data());
        for (int row = 0; row < height; row += view_count_) {
          finish_row((row_offset + i + row) / view_count_, column_offset + j, width,
                     &scores_[row * kernels_.block_columns]);
        }
      }
    }
  }

  void finish_row(std::int64_t probe, std::int64_t first, int count, float* scores) {
    const float* mirrored = scores + (view_count_ - 1) * kernels_.block_columns;
    for (int j = 0; j < count; ++j) {
      double min_score = std::min(scores[j], mirrored[j]);
      if (min_score == kUndecided) {
        fallback_matcher_.set_probe(block_.probes[probe]);
        min_score = fallback_matcher_.match(block_.gallery[first + j], block_.probes[probe]).score;
      }
      scores[j] = score_to_distance(block_.config, min_score);
    }
    reduce_row(block_.reductions, probe, first, count, scores);
  }

  const HostBlock& block_;
  const TransformKernels& kernels_;
  int view_count_;
  PairMatcher fallback_matcher_;
  std::vector<float> scores_;
  Workspace workspace_;  // scratch memory, followed by the spectra
  std::byte *gallery_spectra_, *probe_spectra_;
};

// A code narrower than the transform is padded, and the padding must hold the columns that its shifts wrap
// around.
bool is_transform_applicable(const MatchConfig& config) {
  const int columns = config.shape.columns;
  return config.has_simple_score() && config.shape.plane_count() == 1 &&
         (columns == kTransformLength || columns + config.shift_count() - 1 <= kTransformLength);
}

// Estimates both costs in units of one pair matched by transform. The ratios are similar on every instruction
// set.
bool is_transform_faster(const HostBlock& block) {
  constexpr double kSpectrumCost = 25;
  constexpr double kPopcountCostPerColumnAndShift = 3.2 / (256 * 32);
  const MatchConfig& config = block.config;
  const std::int64_t rows = block.probes.size() * config.view_count();
  const std::int64_t columns = block.gallery.size();
  const auto padded_rows = static_cast<double>(round_up<std::int64_t>(rows, 4));
  const auto padded_columns =
      static_cast<double>(round_up<std::int64_t>(columns, get_kernels().transform.tile_columns));
  const double popcount_cost = static_cast<double>(rows * columns) * kPopcountCostPerColumnAndShift *
                               config.shape.columns *
                               round_up(config.shift_count(), get_kernels().shift_lanes);
  return padded_rows * padded_columns + kSpectrumCost * (padded_rows + padded_columns) < popcount_cost;
}

}  // namespace

void match_block(const MatchConfig& config, std::span<const TemplateChunk> probes,
                 std::span<const TemplateChunk> gallery, const BlockReductions& reductions,
                 CpuAlgorithm algorithm, const std::uint8_t* stop) {
  const HostBlock block{config, {probes, config.shape}, {gallery, config.shape}, reductions, stop};
  if (block.probes.size() == 0 || block.gallery.size() == 0) return;
  if (is_transform_applicable(config) &&
      (algorithm == CpuAlgorithm::kAuto ? is_transform_faster(block)
                                        : algorithm == CpuAlgorithm::kTransform)) {
    TransformMatcher(block).run();
  } else {
    match_by_popcount(block);
  }
}

void match_pairs(const MatchConfig& config, std::span<const TemplateChunk> probe_chunks,
                 std::span<const TemplateChunk> gallery_chunks, std::span<const IndexPair> pairs,
                 MatchResult* out) {
  const TemplateSet probes(probe_chunks, config.shape);
  const TemplateSet gallery(gallery_chunks, config.shape);
  PairMatcher matcher(config);
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const IndexPair& pair = pairs[i];
    const IndexPair& next = pairs[std::min(i + 1, pairs.size() - 1)];
    matcher.set_probe(probes[pair.probe]);
    out[i] = make_match_result(config, matcher.match(gallery[pair.gallery], gallery[next.gallery]));
  }
}

}  // namespace irisfast::cpu
