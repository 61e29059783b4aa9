#include "cpu/segment/shading.h"

#include "cpu/segment/least_squares.h"

namespace irisfast::segment {
namespace {

constexpr float kMedianToDeviation = 1.4826f;  // for a normal distribution
constexpr float kIlluminationError = 0.03f;    // relative to the iris level
constexpr float kMinDeviation = 1.0f;          // grey levels
constexpr float kSlopePriorWeight = 20.0f;     // in units of one cell's weight
// The fraction of the columns that is initially assumed to be unoccluded.
constexpr float kInitialUnoccludedFraction = 0.45f;
constexpr float kInvalidCellPenalty = 50.0f;  // grey levels
// This much limbus support halves a column's outlier score.
constexpr float kHalvingLimbusSupport = 0.3f;
// The rows of a band share their statistics.
constexpr int kRowsPerBand = 4;

using PerRow = std::array<float, kCoarseHeight>;

// Returns the median of value(row, column) over the unoccluded cells of each band, interpolated between
// bands. A band with too few cells takes the median of the next band inwards.
template <class Value>
PerRow compute_band_medians(const Plane<uint8_t>& unoccluded, float fallback, Value value) {
  constexpr int kBandCount = kCoarseHeight / kRowsPerBand;
  std::array<float, kBandCount> medians;
  for (int band = 0; band < kBandCount; ++band) {
    Histogram counts;
    for (int row = band * kRowsPerBand; row < (band + 1) * kRowsPerBand; ++row)
      for (int column = row % 2; column < kCoarseWidth; column += 2)
        if (unoccluded[row][column]) counts.add(value(row, column));
    fallback = medians[band] = counts.total() >= 4 * kRowsPerBand ? counts.compute_quantile(0.5f) : fallback;
  }
  PerRow result;
  for (int row = 0; row < kCoarseHeight; ++row) {
    const float position = (row + 0.5f) / kRowsPerBand - 0.5f;
    const int band = clip(position, 0, kBandCount - 2);
    result[row] = medians[band] + clip(position - band, 0, 1) * (medians[band + 1] - medians[band]);
  }
  return result;
}

// Fits an illumination plane to the residuals of `shading`, and adds it to `shading`.
void add_illumination_plane(ShadingModel& shading, const Plane<float>& levels,
                            const Plane<uint8_t>& unoccluded, float dilation) {
  static const auto directions = make_unit_circle<kCoarseWidth>(0.5f);
  LeastSquares<3> system;
  for (int row = 1; row < kCoarseHeight; row += 2) {
    const float radius = compute_row_radius(row, dilation);
    for (int column = 0; column < kCoarseWidth; column += 2) {
      if (!unoccluded[row][column]) continue;
      const float residual = levels[row][column] - shading.expected[row][column];
      system.add_observation({1, radius * directions[column].x, radius * directions[column].y}, residual,
                             1 / (1 + square(residual / (2 * shading.deviation[row]))));
    }
  }
  for (int index = 0; index < 3; ++index) system.add_prior(index, 0, kSlopePriorWeight);
  const auto [offset, slope_x, slope_y] = system.solve();
  for (int row = 0; row < kCoarseHeight; ++row) {
    const float radius = compute_row_radius(row, dilation);
    for (int column = 0; column < kCoarseWidth; ++column)
      shading.expected[row][column] +=
          offset + radius * (slope_x * directions[column].x + slope_y * directions[column].y);
  }
}

// Fits one level per row to the residuals of `shading`, adds it to `shading`, and updates the standard
// deviations.
void add_radial_profile(ShadingModel& shading, const Plane<float>& levels, const Plane<uint8_t>& unoccluded,
                        float typical_level) {
  // Residuals are offset by `typical_level`, because the histogram cannot hold negative values.
  const PerRow profile = compute_band_medians(unoccluded, typical_level, [&](int row, int column) {
    return typical_level + levels[row][column] - shading.expected[row][column];
  });
  for (int row = 0; row < kCoarseHeight; ++row)
    for (int column = 0; column < kCoarseWidth; ++column)
      shading.expected[row][column] += profile[row] - typical_level;
  shading.deviation = compute_band_medians(unoccluded, 0, [&](int row, int column) {
    return kMedianToDeviation * std::abs(levels[row][column] - shading.expected[row][column]);
  });
  // Illumination is never exactly planar, and that error dominates on irises with little texture.
  const float model_error = kMinDeviation + kIlluminationError * typical_level;
  for (float& deviation : shading.deviation) deviation = std::hypot(deviation, model_error);
}

float compute_inner_median(const Plane<float>& levels, const Plane<uint8_t>& included) {
  Histogram counts;
  for (int row = kCoarseHeight / 8; row < kCoarseHeight * 3 / 8; ++row)
    for (int column = 0; column < kCoarseWidth; ++column)
      if (included[row][column]) counts.add(levels[row][column]);
  return counts.compute_quantile(0.5f);
}

}  // namespace

ShadingModel fit_shading(const Plane<float>& levels, const Plane<uint8_t>& unoccluded, float dilation) {
  const float typical_level = compute_inner_median(levels, unoccluded);
  ShadingModel shading{{kCoarseWidth, kCoarseHeight, typical_level}, {}};
  add_radial_profile(shading, levels, unoccluded, typical_level);
  add_illumination_plane(shading, levels, unoccluded, dilation);
  add_radial_profile(shading, levels, unoccluded, typical_level);
  return shading;
}

Plane<uint8_t> estimate_unoccluded(const Strip& strip, const PerRay& limbus_support) {
  const float typical_level = compute_inner_median(strip.levels, strip.valid);
  std::vector<float> outlier_scores(kCoarseWidth);
  for (int row = 1; row < kCoarseHeight - 2; ++row) {
    const float* current = strip.levels[row];
    const float* next = strip.levels[row + 1];
    for (int column = 0; column < kCoarseWidth; ++column)
      outlier_scores[column] +=
          std::abs(current[column] - typical_level) + 2 * std::abs(next[column] - current[column]);
  }
  for (int column = 0; column < kCoarseWidth; ++column) {
    for (int row = 0; row < kCoarseHeight; ++row)
      outlier_scores[column] += strip.valid[row][column] ? 0 : kInvalidCellPenalty;
    outlier_scores[column] /= kHalvingLimbusSupport + limbus_support[find_nearest_ray(column)];
  }
  const float threshold = compute_quantile(outlier_scores, kInitialUnoccludedFraction);
  Plane<uint8_t> unoccluded = strip.valid;
  for (int row = kCoarseHeight / 4; row < kCoarseHeight; ++row)
    for (int column = 0; column < kCoarseWidth; ++column)
      unoccluded[row][column] &= outlier_scores[column] <= threshold;
  return unoccluded;
}

}  // namespace irisfast::segment
