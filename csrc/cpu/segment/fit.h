// Fits a contour to partly occluded edges by an exhaustive Hough search, followed by robust least squares.
#pragma once

#include <span>

#include "cpu/segment/contour.h"

namespace irisfast::segment {

// The edge strength of a boundary, which is about 1 at a distinct edge. In these log-polar coordinates, a
// change of coefficients moves a contour along each ray by an amount that is independent of the contour's
// size.
struct EdgeMap {
  Rings rings;
  Plane<float> strength;  // [ray][ring]

  // Multiplies the edge strengths of each ray by its weight.
  void apply_ray_weights(const PerRay& weights);
  // Returns the base contour of `rings`, with `delta` added to its coefficients.
  Contour make_contour(const FourierCoefficients& delta) const;
};

struct ShapeHypothesis {
  Stretch stretch;
  // The prior multiplies the votes of this shape.
  float prior;
};

struct HoughSearch {
  // The range and the step of the centre's offset, in radii.
  float max_offset, stride;
  // The fraction of its votes that a contour loses at max_offset.
  float shift_penalty;
  std::span<const ShapeHypothesis> shapes;
};

// Returns the change of size, centre and elongation that collects the most votes.
FourierCoefficients search_hough(const EdgeMap& edges, const HoughSearch& search);

struct ContourFit {
  FourierCoefficients delta;
  PerRay support;  // the strength of the edge that the contour follows on each ray
};

struct RefinementSchedule {
  // The prior weight of each harmonic from the second onwards, in units of one ray's edge strength.
  std::array<float, kHarmonicCount - 1> stiffness;
  // The search windows of the first and the last iteration, in log radius.
  float initial_window, final_window;
};

// Fits a contour to nearby edges by iteratively reweighted least squares, regularized towards the ellipse
// `shape`.
ContourFit refine_contour(const EdgeMap& edges, FourierCoefficients delta, Stretch shape,
                          const RefinementSchedule& schedule);

float compute_mean(const PerRay& values);

}  // namespace irisfast::segment
