// Removes specular reflections of the illuminators, which would otherwise be the strongest edges in the
// pupil.
#pragma once

#include "cpu/segment/plane.h"

namespace irisfast::segment {

// The criteria by which a bright region is classified as a specular reflection.
struct ReflectionCriteria {
  float max_radius;      // relative to the image's short side
  float min_brightness;  // from 0 at the local background to 1 at the brightest pixel
};

// Returns the image with its reflections replaced by a morphological opening. Other pixels are unchanged.
Plane<uint8_t> remove_reflections(Image image, ReflectionCriteria criteria);

}  // namespace irisfast::segment
