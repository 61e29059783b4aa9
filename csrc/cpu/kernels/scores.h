// Computes the scores of common/score.h for one vector of shifts at a time, so that division and square root
// are vectorised.
#pragma once

#include "cpu/isa.h"

namespace irisfast::cpu::IRISFAST_ISA {

struct VectorMath {
  IRISFAST_INLINE static F32 divide(F32 a, F32 b) { return a / b; }
  IRISFAST_INLINE static F32 square_root(F32 x) { return IRISFAST_ISA::square_root(x); }
};

inline float score_shifts(const MatchConfig& config, const BitCounts* counts, float* scores) {
  F32 min_scores = F32{} + kNoScore;
  for (int first = 0; first < config.shift_count(); first += kLanes) {
    F32 differing, compared;
    for (int lane = 0; lane < kLanes; ++lane) {
      const BitCounts lane_counts = counts[first + lane];
      differing[lane] = static_cast<float>(lane_counts.differing);
      compared[lane] = static_cast<float>(lane_counts.compared);
    }
    const F32 score = config.score == Score::kNormalized
                          ? compute_simple_score<true, VectorMath>(differing, compared, config)
                          : compute_simple_score<false, VectorMath>(differing, compared, config);
    store(scores + first, score);
    min_scores = score < min_scores ? score : min_scores;
  }
  float result = min_scores[0];
  for (int lane = 1; lane < kLanes; ++lane) result = minimum(result, min_scores[lane]);
  return result;
}

}  // namespace irisfast::cpu::IRISFAST_ISA
