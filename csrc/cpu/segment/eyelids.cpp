// An eyelid is modelled as a parabola across the iris. Its score combines the deviation of the occluded cells
// from the shading model, the edge strength along it, and the absence of limbus behind it. On a polar strip,
// a rotation is a shift of the columns, so one shape is scored at every angle at once by summing shifted
// rows.
#include "cpu/segment/eyelids.h"

#include <span>

namespace irisfast::segment {
namespace {

constexpr std::array kCurvatures = {0.35f, 0.1f, 0.6f};  // in inverse iris radii, most frequent first
constexpr float kMinApex = 0.06f;                        // in iris radii from the centre
constexpr float kApexStep = 0.03f;
// The apex positions extend to the limbus.
constexpr int kApexCount = 32;

// A cell's vote for occlusion is its absolute z-score minus kOutlierDeviations, clamped to [-kMaxInlierVote,
// kMaxOutlierVote].
constexpr float kOutlierDeviations = 2.1f;
constexpr float kMaxOutlierVote = 1.5f;
constexpr float kMaxInlierVote = 0.6f;

// Scores are votes times area, in squared iris radii. The edge and limbus terms are weighted by their length.
constexpr float kEdgeWeight = 0.5f;
// An edge of this many standard deviations over two rows has half the maximum weight.
constexpr float kHalfSaturationEdge = 1.5f;
constexpr float kLimbusWeight = 0.15f;
// Limbus support above this value is evidence against an eyelid.
constexpr float kVisibleLimbusSupport = 0.2f;
constexpr float kMinEyelidScore = 0.06f;

// This margin, in iris radii, covers the eyelid's shadow and the roots of its eyelashes.
constexpr float kEyelidMargin = 0.025f;
constexpr float kColumnAngle = kTwoPi / kCoarseWidth;

using PerColumn = std::array<float, kCoarseWidth>;

// Each row is stored twice, so that any circular shift of it is contiguous.
struct EyelidEvidence {
  // The score for occluding a column from this row outwards.
  Plane<float> occlusion{2 * kCoarseWidth, kCoarseHeight + 1};
  Plane<float> radial{2 * kCoarseWidth, kCoarseHeight};
  Plane<float> tangential{2 * kCoarseWidth, kCoarseHeight};
};

struct EyelidParabola {
  float apex = 1;
  float curvature = 0;
  int column = 0;
  float score = 0;
};

// Returns the radius at which the parabola y = apex - curvature x^2 / 2 intersects the ray at the given angle
// from its axis.
float intersect_parabola(float apex, float curvature, float cosine, float sine) {
  return 2 * apex / std::max(cosine + std::sqrt(square(cosine) + 2 * curvature * apex * square(sine)), 1e-6f);
}

// Returns the cosine and sine of the angle that `columns` columns span.
ImagePoint get_direction(int columns) {
  static const auto table = make_unit_circle<kCoarseWidth>();
  return table[(columns + kCoarseWidth) % kCoarseWidth];
}

Plane<float> compute_z_scores(const Strip& strip, const ShadingModel& shading) {
  Plane<float> result(kCoarseWidth, kCoarseHeight);
  for (int row = 0; row < kCoarseHeight; ++row)
    for (int column = 0; column < kCoarseWidth; ++column)
      result[row][column] =
          (strip.levels[row][column] - shading.expected[row][column]) / shading.deviation[row];
  return result;
}

EyelidEvidence compute_evidence(const Strip& strip, const ShadingModel& shading, float dilation,
                                const std::optional<PerRay>& limbus_support) {
  const Plane<float> z_scores = compute_z_scores(strip, shading);
  const float row_height = (1 - dilation) / kCoarseHeight;
  EyelidEvidence evidence;
  for (int column = 0; limbus_support && column < kCoarseWidth; ++column) {
    const float support = (*limbus_support)[find_nearest_ray(column)];
    evidence.occlusion[kCoarseHeight][column] =
        kLimbusWeight * kColumnAngle * clip(kVisibleLimbusSupport - support, -1, 1);
  }
  for (int row = kCoarseHeight - 1; row >= 0; --row) {
    const float radius = compute_row_radius(row, dilation);
    const float area = radius * kColumnAngle * row_height;
    const float* current = z_scores[row];
    const float* inner = z_scores.get_clamped_row(row - 1);
    const float* outer = z_scores.get_clamped_row(row + 1);
    float wrapped[kCoarseWidth + 2];
    std::copy_n(current, kCoarseWidth, wrapped + 1);
    wrapped[0] = current[kCoarseWidth - 1];
    wrapped[kCoarseWidth + 1] = current[0];
    const uint8_t* valid = strip.valid[row];
    for (int column = 0; column < kCoarseWidth; ++column) {
      const float outlier_vote =
          clip(std::abs(current[column]) - kOutlierDeviations, -kMaxInlierVote, kMaxOutlierVote);
      evidence.occlusion[row][column] =
          evidence.occlusion[row + 1][column] + valid[column] * outlier_vote * area;
      const float radial = outer[column] - inner[column];
      const float tangential = (wrapped[column + 2] - wrapped[column]) * row_height / (radius * kColumnAngle);
      const float magnitude = std::sqrt(square(radial) + square(tangential));
      const float scale = valid[column] * magnitude / (square(magnitude) + square(kHalfSaturationEdge));
      evidence.radial[row][column] = radial * scale;
      evidence.tangential[row][column] = tangential * scale;
    }
  }
  for (Plane<float>* plane : {&evidence.occlusion, &evidence.radial, &evidence.tangential})
    for (int row = 0; row < plane->height; ++row)
      std::copy_n((*plane)[row], kCoarseWidth, (*plane)[row] + kCoarseWidth);
  return evidence;
}

// Returns the score of one parabola for each column on which its apex can lie.
PerColumn score_parabola(const EyelidEvidence& evidence, float apex, float curvature, float dilation) {
  PerColumn occlusion = {};
  PerColumn edge = {};
  for (int offset = -kCoarseWidth / 4; offset <= kCoarseWidth / 4; ++offset) {
    const auto [cosine, sine] = get_direction(offset);
    const float radius = intersect_parabola(apex, curvature, cosine, sine);
    if (radius >= 1) continue;
    const int row = clip((radius - dilation) / (1 - dilation) * kCoarseHeight, 0, kCoarseHeight - 1);
    const int start = (offset + kCoarseWidth) % kCoarseWidth;
    const float* occlusion_row = evidence.occlusion[row] + start;

    // The edge term is the gradient along the parabola's normal, in radial and tangential components, times
    // the arc length within the column. An edge in the first two rows is the pupil boundary, and is ignored.
    const float slope = curvature * radius * sine;
    const float width = row < 2 ? 0 : radius * kColumnAngle;
    const float tilt = clip((slope * cosine - sine) / (slope * sine + cosine), -4, 4);
    const float* radial = evidence.radial[row] + start;
    const float* tangential = evidence.tangential[row] + start;
    for (int column = 0; column < kCoarseWidth; ++column) {
      occlusion[column] += occlusion_row[column];
      edge[column] += width * (radial[column] + tilt * tangential[column]);
    }
  }
  for (int column = 0; column < kCoarseWidth; ++column)
    occlusion[column] += kEdgeWeight * std::abs(edge[column]);
  return occlusion;
}

// Returns the best parabola for each apex column.
std::array<EyelidParabola, kCoarseWidth> find_best_parabolas(const EyelidEvidence& evidence, float dilation,
                                                             EyelidSearch search_mode) {
  const auto curvatures =
      std::span(kCurvatures).first(search_mode == EyelidSearch::kCoarse ? 1 : kCurvatures.size());
  std::array<EyelidParabola, kCoarseWidth> best;
  for (int step = 0; step < kApexCount; ++step) {
    const float apex = kMinApex + step * kApexStep;
    for (const float curvature : curvatures) {
      const PerColumn scores = score_parabola(evidence, apex, curvature, dilation);
      for (int column = 0; column < kCoarseWidth; ++column)
        if (scores[column] > best[column].score) best[column] = {apex, curvature, column, scores[column]};
    }
  }
  return best;
}

// Returns the best two parabolas that are opposite each other to within 45 degrees.
std::array<EyelidParabola, 2> select_opposite_pair(const std::array<EyelidParabola, kCoarseWidth>& best) {
  std::array<EyelidParabola, 2> pair;
  for (int column = 0; column < kCoarseWidth; ++column) {
    for (int separation = 3 * kCoarseWidth / 8; separation <= kCoarseWidth / 2; ++separation) {
      const EyelidParabola& first = best[column];
      const EyelidParabola& second = best[(column + separation) % kCoarseWidth];
      if (first.score + second.score > pair[0].score + pair[1].score) pair = {first, second};
    }
  }
  return pair;
}

PerColumn compute_open_fractions(const std::array<EyelidParabola, 2>& pair, float dilation) {
  PerColumn open_fraction;
  open_fraction.fill(1);
  for (const EyelidParabola& eyelid : pair) {
    if (eyelid.score < kMinEyelidScore) continue;
    for (int column = 0; column < kCoarseWidth; ++column) {
      const auto [cosine, sine] = get_direction(column - eyelid.column);
      const float radius = intersect_parabola(eyelid.apex - kEyelidMargin, eyelid.curvature, cosine, sine);
      open_fraction[column] = std::min(open_fraction[column], ramp(radius, dilation, 1));
    }
  }
  return open_fraction;
}

}  // namespace

float Eyelids::get_open_fraction_at_ray(int ray) const {
  const int column = ray * kCoarseWidth / kRayCount;
  return std::min(open_fraction[column], open_fraction[(column + kCoarseWidth - 1) % kCoarseWidth]);
}

Eyelids find_eyelids(const Strip& strip, float dilation, const std::optional<PerRay>& limbus_support,
                     EyelidSearch search_mode) {
  Plane<uint8_t> unoccluded = estimate_unoccluded(strip, limbus_support.value_or(PerRay{}));
  const ShadingModel initial_shading = fit_shading(strip.levels, unoccluded, dilation);
  const EyelidEvidence evidence = compute_evidence(strip, initial_shading, dilation, limbus_support);
  const PerColumn open_fraction = compute_open_fractions(
      select_opposite_pair(find_best_parabolas(evidence, dilation, search_mode)), dilation);
  for (int row = 0; row < kCoarseHeight; ++row)
    for (int column = 0; column < kCoarseWidth; ++column)
      unoccluded[row][column] =
          strip.valid[row][column] && row + 0.5f < open_fraction[column] * kCoarseHeight;
  return {open_fraction, fit_shading(strip.levels, unoccluded, dilation)};
}

}  // namespace irisfast::segment
