// Fits the pupil boundary.
#pragma once

#include "cpu/segment/candidates.h"
#include "cpu/segment/contour.h"

namespace irisfast::segment {

struct Pupil {
  Contour contour;
  // The grey levels inside the boundary and just outside it.
  float level = 0;
  float iris_level = 0;
  // The fraction of the boundary that lies on an edge.
  float support = 0;
  // The fraction of the interior that has a uniform grey level.
  float uniformity = 0;

  float contrast() const { return std::max(iris_level - level, 1.0f); }
};

// Fits an ellipse to `candidate`.
Pupil locate_pupil(const Pyramid& pyramid, const PupilCandidate& candidate);

// Traces the boundary closely under the eye's `stretch`, weighting each ray by `ray_weights`.
Contour trace_pupil(const Pyramid& pyramid, const Pupil& pupil, Stretch stretch, const PerRay& ray_weights);

// Estimates the blur of the boundary as the standard deviation of a Gaussian, in pixels.
float measure_blur(const Pyramid& pyramid, const Pupil& pupil);

}  // namespace irisfast::segment
