// Daugman's rubber-sheet mapping and its inverse. A strip's first row lies at the pupil, and its columns
// follow the rays. Each cell is sampled at its centre.
#pragma once

#include "cpu/segment/contour.h"

namespace irisfast::segment {

struct Boundaries {
  std::array<ImagePoint, kRayCount> pupil, limbus;
};

struct Strip {
  Plane<float> levels;
  Plane<uint8_t> valid;  // 0 where the cell lies outside the image, or on its padding
};

Strip unwrap_strip(const Pyramid& pyramid, const Boundaries& boundaries, int width, int height);

// Maps the strip mask `usable` back to image coordinates, into `mask`.
void rasterize_mask(const Plane<uint8_t>& usable, const Boundaries& boundaries, PlaneView<uint8_t> mask);

}  // namespace irisfast::segment
