// Matches one probe against one gallery template at a time, for any code shape and any score.
#pragma once

#include <vector>

#include "cpu/isa.h"

namespace irisfast::cpu {

class PairMatcher {
 public:
  explicit PairMatcher(const MatchConfig& config);

  void set_probe(const Word* probe);
  // `prefetch_address` points to the template that will be matched next.
  Alignment match(const Word* gallery, const Word* prefetch_address);

 private:
  void count_bits(int view, const Word* gallery, const Word* prefetch_address);
  void count_osiris_bits(int view, const Word* gallery);
  const Word* get_probe_row(int view, int plane) const {
    return &padded_probe_[(view * config_.shape.plane_count() + plane) * 2 * stride_];
  }

  MatchConfig config_;
  const KernelTable& kernels_;
  const Word* probe_ = nullptr;
  int stride_;
  // Element [view][plane][code, mask][j] is the probe's column j - max_shift.
  std::vector<Word> padded_probe_;
  // Element i holds the counts at shift max_shift - i.
  std::vector<BitCounts> lower_counts_, upper_counts_;
  // The scores are indexed like the counts, and are all 0 unless config_.has_simple_score().
  std::vector<float> scores_;
};

}  // namespace irisfast::cpu
