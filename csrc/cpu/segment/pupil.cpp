#include "cpu/segment/pupil.h"

#include <numeric>

#include "cpu/segment/fit.h"

namespace irisfast::segment {
namespace {

constexpr Stretch kShapes[] = {{0, 0},
                               {0.07f, 0},
                               {-0.07f, 0},
                               {0, 0.08f},
                               {0, -0.08f},
                               kSquareResizeStretch,
                               {-kSquareResizeStretch.axial, 0}};
// The fraction of its votes that a shape loses per unit of stretch.
constexpr float kStretchPenalty = 1.3f;
// This prior applies only in a square image.
constexpr float kSquareResizePrior = 0.97f;
constexpr RefinementSchedule kLocateSchedule = {{4, 20, 100, 100, 100}, 0.1f, 0.05f};
constexpr RefinementSchedule kTraceSchedule = {{0.25f, 1.5f, 3, 6, 10}, 0.08f, 0.04f};
constexpr RefinementSchedule kPolishSchedule = {kTraceSchedule.stiffness, kTraceSchedule.final_window,
                                                kTraceSchedule.final_window};

constexpr float kEdgeWidth = 0.06f;  // in log radius
// Relative levels are clamped here, so that brighter edges get no extra weight.
constexpr float kMaxRelativeLevel = 0.75f;
constexpr float kWeakEdge = 0.1f;
constexpr float kStrongEdge = 0.5f;
// A pupil with less support gets a second fit.
constexpr float kCompleteBoundarySupport = 0.9f;
constexpr float kUndeformedShapePrior = 1.15f;

// Samples the image on `rings`, normalized to 0 at the pupil level and 1 at the iris level.
Plane<float> sample_relative_levels(const Pyramid& pyramid, const Pupil& pupil, const Rings& rings,
                                    int samples_per_ray) {
  Plane<float> levels = sample_rings(pyramid, rings, samples_per_ray);
  const float dark = pupil.level;
  const float gain = 1 / pupil.contrast();
  for (float& value : levels.values) value = clip((value - dark) * gain, 0, kMaxRelativeLevel);
  return levels;
}

// Finds rising edges that start at the pupil level, measured over one ring and over kEdgeWidth on either
// side.
EdgeMap find_edges(const Pyramid& pyramid, const Pupil& pupil, const Rings& rings, int samples_per_ray) {
  const Plane<float> levels = sample_relative_levels(pyramid, pupil, rings, samples_per_ray);
  const int edge_rings = std::max(1L, std::lround(kEdgeWidth / rings.step));
  Plane<float> strength(kRayCount, rings.count);
  for (int ring = 0; ring < rings.count; ++ring) {
    const float* before = levels.get_clamped_row(ring - 1);
    const float* after = levels.get_clamped_row(ring + 1);
    const float* inside = levels.get_clamped_row(ring - edge_rings);
    const float* outside = levels.get_clamped_row(ring + edge_rings);
    const float* interior = levels.get_clamped_row(ring - 2 * edge_rings);
    for (int ray = 0; ray < kRayCount; ++ray) {
      const float step = 0.5f * (after[ray] - before[ray] + outside[ray] - inside[ray]);
      strength[ring][ray] = clip(step, 0, 1) * clip(1.2f - interior[ray], 0, 1);
    }
  }
  return {rings, transpose(strength)};
}

void measure_levels(const Pyramid& pyramid, Pupil& pupil) {
  const Plane<float> inside = sample_rings(pyramid, Rings::make_range(pupil.contour, 0.46f, 0.8f, 3), 1);
  const Plane<float> outside = sample_rings(pyramid, Rings::make_range(pupil.contour, 1.2f, 1.5f, 3), 1);
  Histogram dark, bright;
  for (const float level : inside.values) dark.add(level);
  for (const float level : outside.values) bright.add(level);
  // Reflections bias the pupil level upwards and eyelashes bias the iris level downwards, so the quantiles
  // are offset from the median.
  pupil.level = dark.compute_quantile(0.35f);
  pupil.iris_level = bright.compute_quantile(0.55f);
}

float measure_uniformity(const Pyramid& pyramid, const Pupil& pupil) {
  const Rings rings = Rings::make_range(pupil.contour, 0.25f, 0.8f, 16);
  const Plane<float> inside = sample_rings(pyramid, rings, 1);
  float nonuniformity = 0;
  for (const float value : inside.values) {
    const float relative = (value - pupil.level) / pupil.contrast();
    // Reflections brighten parts of a pupil, but nothing darkens it, so darker samples are penalized more.
    nonuniformity += 0.5f * ramp(relative, 0.15f, 0.5f) + ramp(-relative, 0.1f, 0.3f);
  }
  return 1 - nonuniformity / inside.values.size();
}

}  // namespace

Pupil locate_pupil(const Pyramid& pyramid, const PupilCandidate& candidate) {
  Pupil pupil{Contour::make_circle(candidate.centre, candidate.radius)};
  measure_levels(pyramid, pupil);
  const EdgeMap edges = find_edges(pyramid, pupil, Rings::make_range(pupil.contour, 0.55f, 1.7f, 32), 1);
  std::vector<ShapeHypothesis> shapes;
  for (const Stretch& shape : kShapes) shapes.push_back({shape, 1 - kStretchPenalty * shape.size()});
  if (pyramid.is_square()) shapes.push_back({kSquareResizeStretch, kSquareResizePrior});
  const FourierCoefficients initial =
      search_hough(edges, {.max_offset = 0.18f, .stride = 0.06f, .shift_penalty = 0.05f, .shapes = shapes});
  const ContourFit fit = refine_contour(edges, initial, coefficients_to_stretch(initial), kLocateSchedule);
  pupil.contour = edges.make_contour(fit.delta).recentre();
  for (const float strength : fit.support)
    pupil.support += ramp(strength, kWeakEdge, kStrongEdge) / kRayCount;
  measure_levels(pyramid, pupil);
  pupil.uniformity = measure_uniformity(pyramid, pupil);
  return pupil;
}

Contour trace_pupil(const Pyramid& pyramid, const Pupil& pupil, Stretch stretch, const PerRay& ray_weights) {
  const Contour base = pupil.contour.reparameterize(stretch);
  EdgeMap edges = find_edges(pyramid, pupil, Rings::make_range(base, 0.7f, 1.3f, 40), 2);
  edges.apply_ray_weights(ray_weights);
  ContourFit fit = refine_contour(edges, {}, {}, kTraceSchedule);
  // Eyelashes may have deformed the first fit, so a second search uses the eye's own stretch.
  if (pupil.support < kCompleteBoundarySupport) {
    const Stretch elongation = coefficients_to_stretch(base.coefficients);
    const ShapeHypothesis undeformed[] = {{{-elongation.axial, -elongation.diagonal}, 1}};
    const FourierCoefficients initial =
        search_hough(edges, {.max_offset = 0.16f, .stride = 0.02f, .shift_penalty = 0, .shapes = undeformed});
    const ContourFit alternative = refine_contour(edges, initial, {}, kPolishSchedule);
    if (kUndeformedShapePrior * compute_mean(alternative.support) > compute_mean(fit.support))
      fit = alternative;
  }
  return edges.make_contour(fit.delta).recentre();
}

float measure_blur(const Pyramid& pyramid, const Pupil& pupil) {
  // Levels are averaged over sectors, because noise would exaggerate the slope on a single ray.
  constexpr int kSectorCount = 16;
  constexpr int kRaysPerSector = kRayCount / kSectorCount;
  const Rings rings = Rings::make_range(pupil.contour, 0.85f, 1.18f, 24);
  const Plane<float> levels = sample_rings(pyramid, rings, 2);
  std::vector<float> blurs;
  for (int sector = 0; sector < kSectorCount; ++sector) {
    const auto compute_sector_mean = [&](int ring) {
      return std::accumulate(levels[ring] + sector * kRaysPerSector,
                             levels[ring] + (sector + 1) * kRaysPerSector, 0.0f) /
             kRaysPerSector;
    };
    float max_slope = 0;
    for (int ring = rings.offset_to_ring(-kEdgeWidth); ring <= rings.offset_to_ring(kEdgeWidth) + 1; ++ring)
      max_slope = std::max(max_slope, (compute_sector_mean(ring + 1) - compute_sector_mean(ring - 1)) /
                                          (2 * rings.step * pupil.contour.radius()));
    // A step of height h, blurred with standard deviation s, has the maximum slope h / (s sqrt(2 pi)).
    blurs.push_back(pupil.contrast() / (std::max(max_slope, 1e-3f) * std::sqrt(kTwoPi)));
  }
  // The quantile is below the median because eyelids and eyelashes blur some sectors.
  return compute_quantile(blurs, 0.4f);
}

}  // namespace irisfast::segment
