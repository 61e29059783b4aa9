// Fits the limbus, which is the boundary between the iris and the sclera.
#pragma once

#include "cpu/segment/pupil.h"

namespace irisfast::segment {

struct Limbus {
  Contour contour;
  PerRay support = {};  // the edge strength on each ray, from 0 to 1
};

// Returns the best boundary of any size and stretch that is approximately concentric with the pupil.
Limbus locate_limbus(const Pyramid& pyramid, const Pupil& pupil, IntensityRange intensity,
                     const PerRay& ray_weights);

// Refines `initial` to follow the boundary closely, weighting each ray by `ray_weights`.
Limbus trace_limbus(const Pyramid& pyramid, const Pupil& pupil, IntensityRange intensity,
                    const Contour& initial, const PerRay& ray_weights);

}  // namespace irisfast::segment
