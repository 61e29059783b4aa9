#include "cpu/segment/contour.h"

namespace irisfast::segment {

const std::array<PerRay, kCoefficientCount>& get_fourier_basis() {
  static const auto basis = [] {
    std::array<PerRay, kCoefficientCount> table;
    table[0].fill(1);
    for (int harmonic = 1; harmonic <= kHarmonicCount; ++harmonic) {
      for (int ray = 0; ray < kRayCount; ++ray) {
        table[2 * harmonic - 1][ray] = std::cos(kTwoPi * harmonic * ray / kRayCount);
        table[2 * harmonic][ray] = std::sin(kTwoPi * harmonic * ray / kRayCount);
      }
    }
    return table;
  }();
  return basis;
}

PerRay evaluate_series(const FourierCoefficients& coefficients) {
  const auto& basis = get_fourier_basis();
  PerRay values = {};
  for (int term = 0; term < kCoefficientCount; ++term) {
    if (coefficients[term] == 0) continue;
    for (int ray = 0; ray < kRayCount; ++ray) values[ray] += coefficients[term] * basis[term][ray];
  }
  return values;
}

ImagePoint Stretch::operator()(ImagePoint point) const {
  // The stretch size s is far below 1, so cosh s and (sinh s) / s are approximated by their Taylor series.
  const float size_squared = square(axial) + square(diagonal);
  const float even = 1 + size_squared / 2;
  const float odd = 1 + size_squared / 6;
  return {even * point.x + odd * (axial * point.x + diagonal * point.y),
          even * point.y + odd * (diagonal * point.x - axial * point.y)};
}

Contour Contour::make_circle(ImagePoint centre, float radius, Stretch stretch) {
  return {centre, stretch, {std::log(radius)}};
}

std::array<ImagePoint, kRayCount> Contour::compute_points() const {
  const auto& basis = get_fourier_basis();
  const PerRay log_radii = evaluate_series(coefficients);
  std::array<ImagePoint, kRayCount> result;
  for (int ray = 0; ray < kRayCount; ++ray) {
    const float length = std::exp(log_radii[ray]);
    const ImagePoint offset = stretch({length * basis[1][ray], length * basis[2][ray]});
    result[ray] = {centre.x + offset.x, centre.y + offset.y};
  }
  return result;
}

Contour Contour::reparameterize(Stretch other) const {
  const ImagePoint shift = stretch({radius() * coefficients[1], radius() * coefficients[2]});
  Contour result{{centre.x + shift.x, centre.y + shift.y}, other, coefficients};
  result.coefficients[1] = result.coefficients[2] = 0;
  result.coefficients[3] = elongation().axial - other.axial;
  result.coefficients[4] = elongation().diagonal - other.diagonal;
  return result;
}

Rings Rings::make_range(const Contour& base, float inner, float outer, int count) {
  return {base, std::log(inner), std::log(outer / inner) / (count - 1), count};
}

ResampledPolygon::ResampledPolygon(const std::array<ImagePoint, kRayCount>& vertices, int count, float phase)
    : xs(count), ys(count) {
  for (int i = 0; i < count; ++i) {
    const float position = kRayCount + phase + static_cast<float>(i) * kRayCount / count;
    const int side = static_cast<int>(position);
    const ImagePoint from = vertices[side % kRayCount];
    const ImagePoint to = vertices[(side + 1) % kRayCount];
    xs[i] = from.x + (position - side) * (to.x - from.x);
    ys[i] = from.y + (position - side) * (to.y - from.y);
  }
}

Plane<float> sample_rings(const Pyramid& pyramid, const Rings& rings, int samples_per_ray) {
  const int count = kRayCount * samples_per_ray;
  const ResampledPolygon outline(rings.base.compute_points(), count, 0.5f / samples_per_ray - 0.5f);
  const ImagePoint centre = rings.base.centre;
  const float radius = rings.base.radius();
  std::vector<float> xs(count);
  std::vector<float> ys(count);
  std::vector<float> samples(count);
  Plane<float> result(kRayCount, rings.count);
  for (int ring = 0; ring < rings.count; ++ring) {
    const float scale = std::exp(rings.ring_to_offset(ring));
    for (int i = 0; i < count; ++i) {
      xs[i] = centre.x + scale * (outline.xs[i] - centre.x);
      ys[i] = centre.y + scale * (outline.ys[i] - centre.y);
    }
    pyramid.sample(xs.data(), ys.data(), count, 2 * radius * scale * rings.step, samples.data());
    float* out = result[ring];
    for (int part = 0; part < samples_per_ray; ++part)
      for (int ray = 0; ray < kRayCount; ++ray)
        out[ray] += samples[ray * samples_per_ray + part] / samples_per_ray;
  }
  return result;
}

}  // namespace irisfast::segment
