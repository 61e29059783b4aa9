// Closed contours, and log-polar sampling of an image around them.
#pragma once

#include <array>

#include "cpu/segment/pyramid.h"

namespace irisfast::segment {

inline constexpr int kRayCount = 64;
inline constexpr int kHarmonicCount = 6;
inline constexpr int kCoefficientCount = 2 * kHarmonicCount + 1;

using PerRay = std::array<float, kRayCount>;
// the coefficients of 1, cos t, sin t, cos 2t, sin 2t, ...
using FourierCoefficients = std::array<float, kCoefficientCount>;

inline constexpr PerRay kUnitRayWeights = [] {
  PerRay ones;
  ones.fill(1);
  return ones;
}();

// Returns the Fourier basis functions, evaluated at the angle of each ray.
const std::array<PerRay, kCoefficientCount>& get_fourier_basis();
PerRay evaluate_series(const FourierCoefficients& coefficients);

// The area-preserving map exp([[axial, diagonal], [diagonal, -axial]]). It maps an eye's circles to the
// ellipses that anisotropic resizing or an off-axis view produces.
struct Stretch {
  float axial = 0;
  float diagonal = 0;

  float size() const { return std::hypot(axial, diagonal); }
  ImagePoint operator()(ImagePoint point) const;
};

// To first order, a stretch is a second harmonic.
inline FourierCoefficients stretch_to_coefficients(Stretch stretch) {
  return {0, 0, 0, stretch.axial, stretch.diagonal};
}
inline Stretch coefficients_to_stretch(const FourierCoefficients& coefficients) {
  return {coefficients[3], coefficients[4]};
}

// The stretch of a 4:3 image that was resized to a square: ln(3/4) / 2.
inline constexpr Stretch kSquareResizeStretch = {-0.1438f, 0};

// The curve centre + stretch(exp(f(t)) (cos t, sin t)), where f is a Fourier series. The angle t is measured
// before the stretch, so an anisotropically resized eye has the same texture at the same t as its original.
struct Contour {
  ImagePoint centre;
  Stretch stretch;
  FourierCoefficients coefficients = {};

  static Contour make_circle(ImagePoint centre, float radius, Stretch stretch = {});
  float radius() const { return std::exp(coefficients[0]); }
  // Returns the stretch that would account for all of the curve's elongation.
  Stretch elongation() const { return {stretch.axial + coefficients[3], stretch.diagonal + coefficients[4]}; }
  std::array<ImagePoint, kRayCount> compute_points() const;
  // Returns the same curve, to first order, parameterized about its own centre and with the stretch `other`.
  Contour reparameterize(Stretch other) const;
  Contour recentre() const { return reparameterize(stretch); }
};

// Scaled copies of a contour. Ring i is `base` scaled by exp(first + i * step).
struct Rings {
  Contour base;
  float first = 0;
  float step = 0;
  int count = 0;

  // Returns `count` rings whose scales range from `inner` to `outer`.
  static Rings make_range(const Contour& base, float inner, float outer, int count);
  float ring_to_offset(float ring) const { return first + ring * step; }
  float offset_to_ring(float offset) const { return (offset - first) / step; }
};

// Returns one row per ring and one column per ray. Each value is the mean of `samples_per_ray` points across
// the ray's sector.
Plane<float> sample_rings(const Pyramid& pyramid, const Rings& rings, int samples_per_ray);

// `count` evenly spaced points on a closed polygon. The first lies `phase` side lengths after the first
// vertex.
struct ResampledPolygon {
  std::vector<float> xs, ys;

  ResampledPolygon(const std::array<ImagePoint, kRayCount>& vertices, int count, float phase = 0);
};

}  // namespace irisfast::segment
