// The filter bank in the layout that the kernels read, and the rules that mask fragile bits. Filter responses
// are exact integers. The reference implementation is reference/codes.py.
#pragma once

#include <cmath>
#include <cstdint>

#include "common/templates.h"

namespace irisfast {

// Four adjacent taps of the even and the odd part, packed as the int16 pairs that dot-product instructions
// take.
struct alignas(16) TapQuad {
  std::int32_t taps[2][2];
  // The weight of each pixel in the coverage sum.
  std::int32_t weights[2][2];
};

// One Gabor filter, applied at one row of the code.
struct FilterBand {
  int first_row, rows;
  // The kernel width. Each kernel row is zero-padded to a multiple of four taps.
  int width;
  // The band's taps are quads[first_quad + row * quads_per_row() + i].
  int first_quad;
  // For each part, the minimum sum of weights over usable pixels.
  std::int32_t min_coverage[2];
  float norms[2];

  IRISFAST_INLINE int quads_per_row() const { return ceil_div(width, 4); }
};

struct FragileBitRules {
  // The fraction of the mean |response| at or below which a bit is masked. A negative value disables the
  // rule.
  float weak_fraction;
  // The accepted amplitude range. A max_amplitude of 0 disables the amplitude and phase tests.
  float min_amplitude, max_amplitude;
  float phase_cosine;
};

struct FilterBank {
  CodeShape shape;
  // The strip size in pixels.
  int height, width;
  // The maximum number of columns that a band reads on either side of its centre.
  int radius;
  const int* centres;       // [shape.columns]: the strip's column under each column of the code
  const FilterBand* bands;  // [shape.rows][shape.bits / 2]: band b gives channels 2b and 2b + 1
  const TapQuad* quads;
  int quad_count;
  FragileBitRules rules;

  IRISFAST_INLINE int band_count() const { return shape.channel_count() / 2; }
};

// Polar strips whose size equals the filter bank's height and width.
struct StripBatch {
  const std::uint8_t* pixels;
  const std::uint8_t* masks;  // null if every pixel is usable
  std::int64_t count;
};

// Returns the largest |response| that is masked as weak, given the `sum` and `count` of the band's covered
// |responses|.
IRISFAST_INLINE std::int32_t compute_weak_threshold(const FragileBitRules& rules, std::int64_t sum,
                                                    int count) {
  if (rules.weak_fraction < 0) return -1;
  const double threshold =
      static_cast<double>(rules.weak_fraction) * static_cast<double>(sum) / maximum(count, 1);
  return static_cast<std::int32_t>(minimum(threshold, 2147483647.0));
}

// Applies open-iris's amplitude and phase tests with the same rounding. Bit p of the result is set if part p
// passes.
IRISFAST_INLINE unsigned test_part_stability(const FragileBitRules& rules, const FilterBand& band,
                                             std::int32_t even, std::int32_t odd) {
  const double inverse_rows = 1.0 / band.rows;
  const double inverse_width = 1.0 / band.width;
  const double re = static_cast<float>(even * inverse_rows * inverse_width) / band.norms[0];
  const double im = static_cast<float>(odd * inverse_rows * inverse_width) / band.norms[1];
  const double magnitude = sqrt(re * re + im * im);
  const auto amplitude = static_cast<float>(magnitude);
  const unsigned stable = (static_cast<float>(fabs(im) / magnitude) <= rules.phase_cosine ? 1U : 0U) |
                          (static_cast<float>(fabs(re) / magnitude) <= rules.phase_cosine ? 2U : 0U);
  return rules.min_amplitude <= amplitude && amplitude <= rules.max_amplitude ? stable : 0U;
}

}  // namespace irisfast
