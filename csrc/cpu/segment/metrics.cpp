#include "cpu/segment/metrics.h"

namespace irisfast::segment {
namespace {

constexpr int kRidgeRadius = 2;  // columns
constexpr float kNoiseCorrelation = 0.2f;

// Returns the mean of value(row, column) over the usable coarse cells, excluding the rows near the pupil and
// the limbus.
template <class Value>
float compute_usable_mean(const Plane<uint8_t>& usable, Value value) {
  float total = 0;
  int count = 0;
  for (int row = kCoarseHeight / 8; row < kCoarseHeight * 13 / 16; ++row) {
    const uint8_t* cells = usable[row * kFineHeight / kCoarseHeight];
    for (int column = kRidgeRadius; column < kCoarseWidth - kRidgeRadius; ++column) {
      const auto is_usable = [&](int offset) { return cells[(column + offset) * kFineWidth / kCoarseWidth]; };
      if (!(is_usable(-kRidgeRadius) && is_usable(0) && is_usable(kRidgeRadius))) continue;
      total += value(row, column);
      ++count;
    }
  }
  return total / std::max(count, 1);
}

}  // namespace

float measure_visible_support(const PerRay& support, const Eyelids& eyelids) {
  float total = 0;
  for (int ray = 0; ray < kRayCount; ++ray)
    total += support[ray] * ramp(eyelids.get_open_fraction_at_ray(ray), 0.6f, 0.9f);
  return total / kRayCount;
}

float measure_texture(const Strip& coarse, const Plane<uint8_t>& usable) {
  const auto compute_ridge = [&](int row, int column) {
    const float* level = coarse.levels[row] + column;
    return level[0] - (level[-kRidgeRadius] + level[kRidgeRadius]) / 2;
  };
  const float covariance = compute_usable_mean(usable, [&](int row, int column) {
    return compute_ridge(row, column) *
           (compute_ridge(row + 1, column) - kNoiseCorrelation * compute_ridge(row, column));
  });
  return std::sqrt(std::max(covariance, 0.0f));
}

float measure_shading_residual(const Strip& coarse, const Plane<uint8_t>& usable,
                               const ShadingModel& shading) {
  return compute_usable_mean(usable, [&](int row, int column) {
    return std::abs(coarse.levels[row][column] - shading.expected[row][column]);
  });
}

}  // namespace irisfast::segment
