// A model of the grey levels of unoccluded iris on a strip. Occlusions are detected as outliers from it.
#pragma once

#include "cpu/segment/rubber_sheet.h"

namespace irisfast::segment {

// Eyelids and shading are estimated on a strip of this size.
inline constexpr int kCoarseWidth = 128;
inline constexpr int kCoarseHeight = 32;

// Returns the distance of `row` from the eye's centre, in iris radii, for a pupil radius of `dilation`.
inline float compute_row_radius(int row, float dilation) {
  return dilation + (1 - dilation) * (row + 0.5f) / kCoarseHeight;
}

inline int find_nearest_ray(int column) { return (column + 1) * kRayCount / kCoarseWidth % kRayCount; }

struct ShadingModel {
  Plane<float> expected;                       // one level per row, plus an illumination plane
  std::array<float, kCoarseHeight> deviation;  // the robust standard deviation of each row
};

// Fits the model to the `unoccluded` cells of a coarse strip. The fit is robust to a minority of mislabelled
// cells.
ShadingModel fit_shading(const Plane<float>& levels, const Plane<uint8_t>& unoccluded, float dilation);

// Returns an initial estimate of the unoccluded cells: the columns that are most similar to the iris near the
// pupil.
Plane<uint8_t> estimate_unoccluded(const Strip& strip, const PerRay& limbus_support);

}  // namespace irisfast::segment
