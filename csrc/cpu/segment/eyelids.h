// Locates the eyelids at any rotation of the eye.
#pragma once

#include <optional>

#include "cpu/segment/shading.h"

namespace irisfast::segment {

struct Eyelids {
  // The unoccluded fraction of each column, measured from the pupil outwards.
  std::array<float, kCoarseWidth> open_fraction;
  // The shading model of the iris between the eyelids.
  ShadingModel shading;

  // Returns the unoccluded fraction along one ray of a contour.
  float get_open_fraction_at_ray(int ray) const;
};

enum class EyelidSearch : uint8_t { kCoarse, kFull };

// `strip` must have the coarse size. `limbus_support` is empty if the input is a polar strip and not an eye
// image.
Eyelids find_eyelids(const Strip& strip, float dilation, const std::optional<PerRay>& limbus_support,
                     EyelidSearch search_mode = EyelidSearch::kFull);

}  // namespace irisfast::segment
