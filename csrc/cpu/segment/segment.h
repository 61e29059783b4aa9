// Segments one eye image, without trained weights or settings.
#pragma once

#include <optional>

#include "cpu/segment/rubber_sheet.h"

namespace irisfast::segment {

// The measurements of the best eye hypothesis. The caller decides from them whether the iris is usable.
struct EyeMeasurements {
  Boundaries boundaries;
  float iris_radius;       // pixels
  float pupil_support;     // the fraction of the pupil boundary that lies on an edge
  float pupil_uniformity;  // the fraction of the pupil that has a uniform grey level
  float limbus_support;    // the mean edge strength of the limbus, from 0 to 1
  float usable_fraction;   // the unoccluded fraction of the rubber sheet
  float blur;              // the Gaussian standard deviation of the pupil edge, in pixels
  float texture;           // the contrast of the iris texture, in grey levels
  float shading_residual;  // the mean deviation from the shading model, in grey levels
  float intensity_range;   // the range of the image's grey levels
};

// Fills `mask`, which has the image's size, with 1 on usable iris and 0 elsewhere. The image must be at least
// 2x2. Returns no value if no pupil is found.
std::optional<EyeMeasurements> segment_eye(Image image, PlaneView<uint8_t> mask);

// Fills the same mask for a polar strip of at least 2x2 whose first row lies at the pupil. Returns the
// texture contrast.
float segment_strip(Image strip, PlaneView<uint8_t> mask);

}  // namespace irisfast::segment
