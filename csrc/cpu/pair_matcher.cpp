#include "cpu/pair_matcher.h"

#include <algorithm>
#include <bit>

namespace irisfast::cpu {

PairMatcher::PairMatcher(const MatchConfig& config)
    : config_(config),
      kernels_(get_kernels()),
      stride_(config.shape.columns + config.shift_count() + kernels_.shift_lanes),
      padded_probe_(static_cast<std::size_t>(config.view_count()) * config.shape.plane_count() * 2 * stride_),
      lower_counts_(round_up(config.shift_count(), kMaxLanes)),
      upper_counts_(lower_counts_.size()),
      scores_(lower_counts_.size()) {}

void PairMatcher::set_probe(const Word* probe) {
  if (probe == probe_) return;
  probe_ = probe;
  const CodeShape shape = config_.shape;
  Word* code = padded_probe_.data();
  for (int view = 0; view < config_.view_count(); ++view) {
    for (int plane = 0; plane < shape.plane_count(); ++plane, code += 2 * stride_) {
      Word* mask = code + stride_;
      for (int j = 0, column = wrap_index(-config_.max_shift, shape.columns); j < stride_; column = 0) {
        const int count = std::min(stride_ - j, shape.columns - column);
        if (view == 0) {
          std::copy_n(probe + plane * shape.columns + column, count, code + j);
          std::copy_n(probe + shape.code_word_count() + plane * shape.columns + column, count, mask + j);
        }
        for (int i = 0; view == 1 && i < count; ++i) {
          const MaskedWord cell = load_masked_word(probe, shape, plane, column + i, true);
          code[j + i] = cell.code;
          mask[j + i] = cell.mask;
        }
        j += count;
      }
    }
  }
}

Alignment PairMatcher::match(const Word* gallery, const Word* prefetch_address) {
  const MatchConfig config = config_;
  Alignment best;
  for (int view = 0; view < config.view_count(); ++view) {
    std::fill(lower_counts_.begin(), lower_counts_.end(), BitCounts{});
    std::fill(upper_counts_.begin(), upper_counts_.end(), BitCounts{});
    if (config.score == Score::kOsiris) {
      count_osiris_bits(view, gallery);
    } else {
      count_bits(view, gallery, prefetch_address);
    }
    // The vector kernel finds the minimum score, so only the shifts that tie for it need scalar scoring.
    std::fill(lower_counts_.begin() + config.shift_count(), lower_counts_.end(), BitCounts{});
    const float min_score =
        config.has_simple_score() ? kernels_.score_shifts(config, lower_counts_.data(), scores_.data()) : 0;
    for (int i = 0; i < config.shift_count(); ++i) {
      if (scores_[i] != min_score) continue;
      const Alignment candidate =
          score_alignment(config, config.max_shift - i, view == 1, lower_counts_[i], upper_counts_[i]);
      if (candidate.is_better_than(best)) best = candidate;
    }
  }
  return best;
}

void PairMatcher::count_bits(int view, const Word* gallery, const Word* prefetch_address) {
  const CodeShape& shape = config_.shape;
  const int split = config_.split_column();
  for (int plane = 0; plane < shape.plane_count(); ++plane) {
    const auto count_columns = [&](int first, int columns, BitCounts* out) {
      const int offset = plane * shape.columns + first;
      kernels_.count_shifts(get_probe_row(view, plane) + first, stride_, gallery + offset,
                            shape.code_word_count(), columns, config_.shift_count(),
                            prefetch_address + 2 * offset, out);
    };
    count_columns(0, split, lower_counts_.data());
    if (split < shape.columns) count_columns(split, shape.columns - split, upper_counts_.data());
  }
}

// OSIRIS compares every 16th column only, and shifts the probe's code but not its mask.
void PairMatcher::count_osiris_bits(int view, const Word* gallery) {
  constexpr int kFirstPoint = 7;
  constexpr int kPointStep = 16;
  const CodeShape& shape = config_.shape;
  for (int plane = 0; plane < shape.plane_count(); ++plane) {
    const Word* probe = get_probe_row(view, plane);
    for (int column = kFirstPoint; column < shape.columns; column += kPointStep) {
      const MaskedWord cell = load_masked_word(gallery, shape, plane, column, false);
      const Word joint_mask = cell.mask & probe[stride_ + column + config_.max_shift];
      const int compared = std::popcount(joint_mask);
      for (int i = 0; i < config_.shift_count(); ++i) {
        lower_counts_[i].differing += std::popcount((probe[column + i] ^ cell.code) & joint_mask);
        lower_counts_[i].compared += compared;
      }
    }
  }
}

}  // namespace irisfast::cpu
