// Metrics of a segmented strip that distinguish a usable iris from a false detection or an unusable one.
#pragma once

#include "cpu/segment/occlusion.h"

namespace irisfast::segment {

// Returns the mean limbus support, excluding rays that an eyelid occludes.
float measure_visible_support(const PerRay& support, const Eyelids& eyelids);

// The next two functions take a coarse strip and its fine mask, and return grey levels.

// Returns the contrast of the angular texture that is correlated between adjacent rows. Shading has no such
// texture, and noise has no such correlation.
float measure_texture(const Strip& coarse, const Plane<uint8_t>& usable);

// Returns the mean absolute deviation of the usable cells from the shading model.
float measure_shading_residual(const Strip& coarse, const Plane<uint8_t>& usable,
                               const ShadingModel& shading);

}  // namespace irisfast::segment
