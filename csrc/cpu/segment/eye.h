// Locates an eye: each pupil candidate is evaluated, and the best pair of boundaries is traced.
#pragma once

#include <optional>

#include "cpu/segment/limbus.h"
#include "cpu/segment/rubber_sheet.h"

namespace irisfast::segment {

struct EyeHypothesis {
  Pupil pupil;
  Limbus limbus;
  IntensityRange intensity;
  // The score ranks the hypotheses of one image.
  float score = 0;

  Boundaries compute_boundaries() const {
    return {pupil.contour.compute_points(), limbus.contour.compute_points()};
  }
  float dilation() const { return clip(pupil.contour.radius() / limbus.contour.radius(), 0.05f, 0.9f); }
};

std::optional<EyeHypothesis> find_eye(Image image);

}  // namespace irisfast::segment
