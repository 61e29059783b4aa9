// Computes the occlusion mask of a strip, which excludes eyelids, eyelashes and specular reflections.
#pragma once

#include "cpu/segment/eyelids.h"

namespace irisfast::segment {

// Occlusions are found on a strip of this size.
inline constexpr int kFineWidth = 512;
inline constexpr int kFineHeight = 64;

// Averages a fine strip down to the coarse size.
Strip downsample_strip(const Strip& fine);

// `black_level` is the darkest grey level of the image, which eyelashes approach.
Plane<uint8_t> compute_usable_mask(const Strip& fine, const Eyelids& eyelids, float black_level);

}  // namespace irisfast::segment
