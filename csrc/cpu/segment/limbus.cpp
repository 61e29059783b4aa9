// The limbus is often the weakest edge in an eye image, and eyelids and eyelashes are the strongest. Edge
// strength therefore saturates, and an edge is weighted mainly by its direction and its surroundings.
#include "cpu/segment/limbus.h"

#include "cpu/segment/fit.h"

namespace irisfast::segment {
namespace {

// Dilation is the ratio of the pupil radius to the iris radius.
constexpr float kMinDilation = 0.14f;
// Edges that imply a larger dilation are penalized.
constexpr float kMaxTypicalDilation = 0.55f;
constexpr float kMaxDilation = 0.82f;
constexpr float kDilationPenalty = 0.7f;
constexpr float kMaxIrisRadius = 0.56f;  // relative to the image's long side

// The ring spacings, and the widths of the bands whose means define a step edge, in log radius.
constexpr float kRingStep = 0.02f;
constexpr float kFineStep = 0.01f;
constexpr float kNearWidth = 0.06f;
constexpr float kFarWidth = 0.16f;

// A step has half the maximum strength if its height equals the sum of the intensity range, the iris level
// and the tangential variation, with these weights.
constexpr float kRangeSaturationWeight = 0.02f;
constexpr float kIrisLevelSaturationWeight = 0.06f;
constexpr float kTangentialSaturationWeight = 0.7f;

constexpr float kEyelashDarkness = 0.42f;  // from 0 at the iris level to 1 at the darkest level
constexpr float kEyelashPenalty = 20.0f;   // per unit of log radius over which a ray is darker than that
constexpr float kScleraContrast = 0.09f;   // above the iris level, relative to the intensity range
// The penalty for an edge whose exterior is no brighter than the iris.
constexpr float kDarkExteriorPenalty = 0.5f;

// The pupil of an undistorted eye rarely exceeds this elongation.
constexpr float kNaturalElongation = 0.05f;
constexpr float kOffAxisPrior = 0.85f;
// The penalty per unit of stretch between a shape hypothesis and a well-supported pupil.
constexpr float kShapeMismatchPenalty = 10.0f;
// The expected elongation of the limbus, as a fraction of the pupil's.
constexpr float kPupilElongationWeight = 0.5f;

constexpr RefinementSchedule kLocateSchedule = {{100, 100, 100, 100, 100}, 0.07f, 0.05f};
constexpr RefinementSchedule kTraceSchedule = {{2.5f, 10, 30, 300, 300}, 0.07f, 0.05f};

// Computes the mean over any band of rings in constant time, from prefix sums.
class RingIntegral {
 public:
  explicit RingIntegral(const Plane<float>& samples) : sums_(kRayCount, samples.height + 1) {
    for (int ring = 0; ring < samples.height; ++ring)
      for (int ray = 0; ray < kRayCount; ++ray) sums_[ring + 1][ray] = sums_[ring][ray] + samples[ring][ray];
  }

  // Returns the mean of the rings `first` to `last` inclusive, clamped to the available rings.
  PerRay compute_mean(int first, int last) const {
    first = std::clamp(first, 0, sums_.height - 2);
    last = std::clamp(last, first, sums_.height - 2);
    const float inverse_count = 1.0f / (last - first + 1);
    PerRay result;
    for (int ray = 0; ray < kRayCount; ++ray)
      result[ray] = (sums_[last + 1][ray] - sums_[first][ray]) * inverse_count;
    return result;
  }

  PerRay compute_step(int ring, int width) const {
    PerRay result = compute_mean(ring + 1, ring + width);
    const PerRay inside = compute_mean(ring - width, ring - 1);
    for (int ray = 0; ray < kRayCount; ++ray) result[ray] -= inside[ray];
    return result;
  }

 private:
  Plane<float> sums_;
};

// Returns the mean absolute difference of each sample from those on the adjacent rays. Iris and sclera are
// smooth in that direction.
Plane<float> compute_tangential_variation(const Plane<float>& samples) {
  Plane<float> variation(kRayCount, samples.height);
  for (int ring = 0; ring < samples.height; ++ring) {
    float wrapped[kRayCount + 2];
    std::copy_n(samples[ring], kRayCount, wrapped + 1);
    wrapped[0] = wrapped[kRayCount];
    wrapped[kRayCount + 1] = wrapped[1];
    for (int ray = 0; ray < kRayCount; ++ray)
      variation[ring][ray] =
          0.5f * (std::abs(wrapped[ray + 1] - wrapped[ray]) + std::abs(wrapped[ray + 2] - wrapped[ray + 1]));
  }
  return variation;
}

// Returns the step height that has half the maximum strength. It scales with the iris level, so it is lower
// in shadow.
float compute_half_saturation(const Pupil& pupil, IntensityRange intensity) {
  return kRangeSaturationWeight * intensity.range() +
         kIrisLevelSaturationWeight * std::max(pupil.iris_level - intensity.dark, 0.0f);
}

// Returns one row per ring. The limbus is a rising step at both the near and the far scale, with little
// tangential variation.
Plane<float> compute_step_strength(const Plane<float>& samples, float ring_step, float half_saturation) {
  const RingIntegral levels(samples);
  const RingIntegral tangential(compute_tangential_variation(samples));
  const int near = std::lround(kNearWidth / ring_step);
  const int far = std::lround(kFarWidth / ring_step);
  Plane<float> evidence(kRayCount, samples.height);
  for (int ring = 1; ring + 1 < samples.height; ++ring) {
    const PerRay near_step = levels.compute_step(ring, near);
    const PerRay far_step = levels.compute_step(ring, far);
    const PerRay variation = tangential.compute_mean(ring - near, ring + far);
    for (int ray = 0; ray < kRayCount; ++ray) {
      const float step = std::max(std::min(near_step[ray], 2 * far_step[ray]), 0.0f);
      evidence[ring][ray] = step / (step + half_saturation + kTangentialSaturationWeight * variation[ray]);
    }
  }
  return evidence;
}

// A ray that has crossed a region much darker than the iris has left the iris through eyelashes, so its later
// edges are penalized.
void penalize_eyelash_crossings(Plane<float>& evidence, const Plane<float>& samples, const Pupil& pupil,
                                IntensityRange intensity) {
  const float contrast = pupil.contrast() + std::max(pupil.level - intensity.dark, 0.0f);
  const float dark = pupil.iris_level - kEyelashDarkness * contrast;
  const float gain = 4 / contrast;
  PerRay crossed = {};
  for (int ring = 0; ring < samples.height; ++ring) {
    for (int ray = 0; ray < kRayCount; ++ray) {
      crossed[ray] += clip((dark - samples[ring][ray]) * gain, 0, 1) * kRingStep;
      evidence[ring][ray] /= 1 + kEyelashPenalty * crossed[ray];
    }
  }
}

// Penalizes the pupil boundary and the collarette, which lie close to the pupil and have iris on their outer
// side.
void penalize_inner_edges(Plane<float>& evidence, const Plane<float>& samples, const Rings& rings,
                          const Pupil& pupil, IntensityRange intensity) {
  const float gain = 1 / (kScleraContrast * intensity.range());
  for (int ring = 0; ring < rings.count; ++ring) {
    const float dilation = std::exp(-rings.ring_to_offset(ring));
    const float prior = dilation > kMaxDilation
                            ? 0
                            : 1 - kDilationPenalty * ramp(dilation, kMaxTypicalDilation, kMaxDilation);
    const float* exterior = samples.get_clamped_row(ring + 3);
    for (int ray = 0; ray < kRayCount; ++ray)
      evidence[ring][ray] *=
          prior * (1 - kDarkExteriorPenalty +
                   kDarkExteriorPenalty * clip((exterior[ray] - pupil.iris_level) * gain, 0, 1));
  }
}

void clear_outside_image(EdgeMap& edges, const Pyramid& pyramid) {
  const auto points = edges.rings.base.compute_points();
  const ImagePoint centre = edges.rings.base.centre;
  const Image image = pyramid.level(0);
  const auto compute_border_scale = [](float origin, float target, float size) {
    return (target > origin ? size - 1 - origin : origin) / std::max(std::abs(target - origin), 1e-3f);
  };
  for (int ray = 0; ray < kRayCount; ++ray) {
    const float scale = std::min(compute_border_scale(centre.x, points[ray].x, image.width),
                                 compute_border_scale(centre.y, points[ray].y, image.height));
    const int end = clip(edges.rings.offset_to_ring(std::log(scale)), 0, edges.rings.count);
    std::fill(edges.strength[ray] + end, edges.strength[ray] + edges.rings.count, 0.0f);
  }
}

// A slightly elliptical pupil does not constrain the limbus. A well-supported, strongly elliptical pupil
// indicates anisotropic resizing or an off-axis view, and a circular pupil excludes both.
std::vector<ShapeHypothesis> make_shape_hypotheses(const Pupil& pupil, bool is_square_image) {
  const Stretch elongation = pupil.contour.elongation();
  const auto measure_mismatch = [&](Stretch shape) {
    return std::max(
        std::hypot(shape.axial - elongation.axial, shape.diagonal - elongation.diagonal) - kNaturalElongation,
        0.0f);
  };

  std::vector<ShapeHypothesis> shapes = {{{}, 1}};
  if (is_square_image || measure_mismatch(kSquareResizeStretch) == 0)
    shapes.push_back({kSquareResizeStretch, is_square_image ? 1 : kOffAxisPrior});
  if (measure_mismatch({}) > 0 && measure_mismatch(kSquareResizeStretch) > 0)
    shapes.push_back({elongation, kOffAxisPrior});
  const float cost = kShapeMismatchPenalty * (0.1f + ramp(pupil.support, 0.6f, 0.95f));
  for (ShapeHypothesis& shape : shapes) shape.prior /= 1 + cost * measure_mismatch(shape.stretch);
  return shapes;
}

}  // namespace

Limbus locate_limbus(const Pyramid& pyramid, const Pupil& pupil, IntensityRange intensity,
                     const PerRay& ray_weights) {
  const Contour base = Contour::make_circle(pupil.contour.centre, pupil.contour.radius());
  const float max_radius = kMaxIrisRadius * std::max(pyramid.level(0).width, pyramid.level(0).height);
  const float inner = 1 / kMaxDilation - kFarWidth;
  const float outer = clip(max_radius / base.radius(), 1.5f, 1 / kMinDilation) * (1 + kFarWidth);
  const Rings rings{base, std::log(inner), kRingStep, static_cast<int>(std::log(outer / inner) / kRingStep)};
  const Plane<float> samples = sample_rings(pyramid, rings, 2);
  Plane<float> evidence =
      compute_step_strength(samples, kRingStep, compute_half_saturation(pupil, intensity));
  penalize_eyelash_crossings(evidence, samples, pupil, intensity);
  penalize_inner_edges(evidence, samples, rings, pupil, intensity);
  EdgeMap edges{rings, transpose(evidence)};
  clear_outside_image(edges, pyramid);
  edges.apply_ray_weights(ray_weights);
  const std::vector<ShapeHypothesis> shapes = make_shape_hypotheses(pupil, pyramid.is_square());
  const FourierCoefficients initial =
      search_hough(edges, {.max_offset = 0.15f, .stride = 0.025f, .shift_penalty = 0.3f, .shapes = shapes});
  const ContourFit fit = refine_contour(edges, initial, coefficients_to_stretch(initial), kLocateSchedule);
  return {edges.make_contour(fit.delta).reparameterize(coefficients_to_stretch(initial)), fit.support};
}

Limbus trace_limbus(const Pyramid& pyramid, const Pupil& pupil, IntensityRange intensity,
                    const Contour& initial, const PerRay& ray_weights) {
  const float half_range = kTraceSchedule.initial_window + kFarWidth;
  const Rings rings{initial, -half_range, kFineStep, static_cast<int>(2 * half_range / kFineStep) + 1};
  const Plane<float> samples = sample_rings(pyramid, rings, 4);
  EdgeMap edges{
      rings, transpose(compute_step_strength(samples, kFineStep, compute_half_saturation(pupil, intensity)))};
  clear_outside_image(edges, pyramid);
  edges.apply_ray_weights(ray_weights);
  const Stretch elongation =
      coefficients_to_stretch(pupil.contour.reparameterize(initial.stretch).coefficients);
  const Stretch shape = {kPupilElongationWeight * elongation.axial,
                         kPupilElongationWeight * elongation.diagonal};
  const ContourFit fit = refine_contour(edges, stretch_to_coefficients(shape), shape, kTraceSchedule);
  Limbus limbus{edges.make_contour(fit.delta).recentre(), fit.support};
  for (int ray = 0; ray < kRayCount; ++ray) limbus.support[ray] /= ray_weights[ray];
  return limbus;
}

}  // namespace irisfast::segment
