// The score functions and their tie-breaking order. The reference implementation is reference/matching.py.
//
// Every back end is compiled without contraction into fused multiply-adds, so each operation here rounds once
// and the results are bit-identical.
#pragma once

#include <cmath>
#include <cstdint>

#include "common/templates.h"

namespace irisfast {

enum class Score : std::uint8_t { kHamming, kNormalized, kOpenIris, kOsiris };

// The parameters of a comparison. At shift s, gallery column c is compared with probe column c - s.
struct MatchConfig {
  CodeShape shape;
  Score score;
  int min_shift, max_shift;
  int min_bits;
  bool mirror;

  IRISFAST_INLINE int shift_count() const { return max_shift - min_shift + 1; }
  // Returns the number of orientations of each probe: the original and, optionally, its mirror image.
  IRISFAST_INLINE int view_count() const { return mirror ? 2 : 1; }
  // Returns whether the score depends only on the two bit counts of the whole shifted template.
  IRISFAST_INLINE bool has_simple_score() const {
    return score == Score::kHamming || score == Score::kNormalized;
  }
  // Returns the gallery column that divides the two separately counted column ranges.
  IRISFAST_INLINE int split_column() const {
    return score == Score::kOpenIris ? shape.columns / 2 : shape.columns;
  }
};

struct BitCounts {
  std::int32_t differing, compared;
};

// The score of a shift at which fewer than min_bits bits are compared.
constexpr float kNoScore = INFINITY;

// Correctly rounded division and square root. A back end may substitute faster functions with identical
// results.
struct ScalarMath {
  IRISFAST_INLINE static float divide(float a, float b) { return a / b; }
  IRISFAST_INLINE static float square_root(float x) { return sqrtf(x); }
};

// Computes the hamming or normalized score. `Float` is float or a vector of floats.
template <bool kNormalized, class Math = ScalarMath, class Float>
IRISFAST_INLINE Float compute_simple_score(Float differing, Float compared, const MatchConfig& config) {
  const Float zero{};
  const Float one = zero + 1.0F;
  Float score = Math::divide(differing, compared);
  if constexpr (kNormalized) {
    const Float typical_count = zero + 0.5F * static_cast<float>(config.shape.size());
    score = 0.5F - (0.5F - score) * Math::square_root(Math::divide(compared, typical_count));
    score = score < zero ? zero : score;
    score = score > one ? one : score;
  }
  return compared < static_cast<float>(config.min_bits) ? zero + kNoScore : score;
}

// Computes the score of open-iris's default matcher from the counts of the first and second half of the
// gallery's columns.
IRISFAST_INLINE double compute_open_iris_score(BitCounts lower, BitCounts upper) {
  constexpr double kMean = 0.45;
  constexpr double kGradient = 0.00005;
  const auto normalize = [](double differing, double compared) {
    return compared == 0
               ? 0
               : maximum(0.0, kMean - (kMean - differing / compared) * (kGradient * compared + 0.5));
  };
  const double lower_bits = 2.0 * lower.compared;
  const double upper_bits = 2.0 * upper.compared;
  const double bits = lower_bits + upper_bits;
  if (bits == 0) return kNoScore;
  const double lower_score = upper_bits == 0 ? kMean : normalize(2.0 * lower.differing, lower_bits);
  const double upper_score = upper_bits == 0 ? kMean : normalize(2.0 * upper.differing, upper_bits);
  const double overall_score = normalize(2.0 * (lower.differing + upper.differing), bits);
  const double score = (overall_score + (upper_score * upper_bits + lower_score * lower_bits) / bits) / 2;
  return score < 1 ? score : kNoScore;
}

// A shift of the probe or of its mirror image, with its score.
struct Alignment {
  double score = kNoScore;
  // Ties go to the lowest rank: the smallest |shift|, then the negative shift, then the unmirrored probe.
  std::int32_t rank = 0;
  std::int32_t compared = 0;

  IRISFAST_INLINE static std::int32_t compute_rank(int shift, bool mirrored) {
    return 2 * (shift < 0 ? -2 * shift - 1 : 2 * shift) + (mirrored ? 1 : 0);
  }
  IRISFAST_INLINE int shift() const { return (rank & 2) != 0 ? -(rank / 4) - 1 : rank / 4; }
  IRISFAST_INLINE bool mirrored() const { return (rank & 1) != 0; }
  IRISFAST_INLINE bool is_better_than(const Alignment& other) const {
    return score < other.score || (score == other.score && rank < other.rank);
  }
};

// `lower` counts the columns before config.split_column(), and `upper` counts the rest.
IRISFAST_INLINE Alignment score_alignment(const MatchConfig& config, int shift, bool mirrored,
                                          BitCounts lower, BitCounts upper) {
  const std::int32_t compared = lower.compared + upper.compared;
  const auto differing_count = static_cast<float>(lower.differing + upper.differing);
  const auto compared_count = static_cast<float>(compared);
  const double score = config.score == Score::kOpenIris ? compute_open_iris_score(lower, upper)
                       : config.score == Score::kNormalized
                           ? compute_simple_score<true>(differing_count, compared_count, config)
                           : compute_simple_score<false>(differing_count, compared_count, config);
  return {score, Alignment::compute_rank(shift, mirrored), compared};
}

// Converts a pair's minimum score to its distance. A pair without a valid score gets NaN, or 1 under the
// open-iris and osiris scores, as in those matchers.
IRISFAST_INLINE float score_to_distance(const MatchConfig& config, double min_score) {
  if (min_score != kNoScore) return static_cast<float>(min_score);
  return config.has_simple_score() ? NAN : 1.0F;
}

// The result for one pair. The layout matches the NumPy record type that receives it.
struct MatchResult {
  float distance;
  std::int32_t shift, bits, mirrored;
};

IRISFAST_INLINE MatchResult make_match_result(const MatchConfig& config, const Alignment& best) {
  if (best.score == kNoScore) return {score_to_distance(config, best.score), 0, 0, 0};
  return {score_to_distance(config, best.score), best.shift(), best.compared, best.mirrored() ? 1 : 0};
}

}  // namespace irisfast
