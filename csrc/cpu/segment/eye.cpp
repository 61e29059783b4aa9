#include "cpu/segment/eye.h"

#include "cpu/segment/eyelids.h"
#include "cpu/segment/fit.h"
#include "cpu/segment/reflections.h"

namespace irisfast::segment {
namespace {

// Removing faint or wide reflections damages bright irises, so the second criteria apply only if no eye
// exceeds kConfidentEyeScore with the first.
constexpr ReflectionCriteria kReflectionCriteria[] = {{.max_radius = 0.04f, .min_brightness = 0.8f},
                                                      {.max_radius = 0.07f, .min_brightness = 0.4f}};
constexpr float kConfidentEyeScore = 0.15f;

constexpr float kMinIntensityRange = 4.0f;  // grey levels
// Candidates below this fraction of the best candidate's score are skipped.
constexpr float kMinRelativeCandidateScore = 0.7f;
// No limbus is searched for a pupil below this fraction of the best pupil's score.
constexpr float kMinRelativePupilScore = 0.3f;
// A pupil with less support is fitted again, starting from the first fit.
constexpr float kConvergedPupilSupport = 0.8f;
// The fraction of its score that the brightest possible pupil loses.
constexpr float kBrightnessPenalty = 0.7f;
// A pupil whose contrast is this fraction of the intensity range gets half the score.
constexpr float kHalfSaturationContrast = 0.04f;
// This is added to the measured limbus support, so that a pupil without a visible limbus keeps a score.
constexpr float kBaseLimbusSupport = 0.1f;
// A pupil needs more support than this to mark another candidate as its iris.
constexpr float kMinCrediblePupilSupport = 0.5f;

// The weight of a ray that an eyelid occludes.
constexpr float kOccludedRayWeight = 0.1f;
// The weight of the pupil in the eye's stretch. The limbus has the remaining weight.
constexpr float kPupilStretchWeight = 0.6f;

float score_pupil(const Pupil& pupil, IntensityRange intensity) {
  const float darkness = 1 - kBrightnessPenalty * ramp(pupil.level, intensity.dark, intensity.bright);
  const float contrast = pupil.contrast() / (pupil.contrast() + kHalfSaturationContrast * intensity.range());
  return square(pupil.support) * pupil.uniformity * darkness * contrast;
}

// Returns whether `candidate` is the iris of `eye`. A dark iris on a bright sclera is also detected as a dark
// disc.
bool is_iris_of(const Pupil& candidate, const EyeHypothesis& eye) {
  const Contour& contour = candidate.contour;
  const Contour& limbus = eye.limbus.contour;
  return eye.pupil.support > kMinCrediblePupilSupport &&
         candidate.level > eye.pupil.level + eye.pupil.contrast() / 2 &&
         std::abs(contour.radius() - limbus.radius()) < 0.1f * limbus.radius() &&
         distance(contour.centre, limbus.centre) < 0.15f * limbus.radius();
}

// Once an eye is found with confidence, only candidates that are concentric with its pupil are examined.
bool excludes_candidate(const EyeHypothesis& eye, const PupilCandidate& candidate) {
  const Contour& pupil = eye.pupil.contour;
  return eye.score > kConfidentEyeScore && distance(candidate.centre, pupil.centre) > pupil.radius() / 3;
}

std::vector<EyeHypothesis> find_eye_hypotheses(const Pyramid& pyramid) {
  const IntensityRange intensity = measure_intensity_range(pyramid);
  if (intensity.range() < kMinIntensityRange) return {};
  const std::vector<PupilCandidate> candidates = find_pupil_candidates(pyramid, intensity);
  std::vector<EyeHypothesis> eyes;
  float best_pupil_score = 0;
  for (const PupilCandidate& candidate : candidates) {
    if (candidate.score < kMinRelativeCandidateScore * candidates.front().score) break;
    if (std::ranges::any_of(eyes,
                            [&](const EyeHypothesis& eye) { return excludes_candidate(eye, candidate); }))
      continue;
    Pupil pupil = locate_pupil(pyramid, candidate);
    if (score_pupil(pupil, intensity) <= kMinRelativePupilScore * best_pupil_score) continue;
    if (pupil.support < kConvergedPupilSupport) {
      const Pupil refitted = locate_pupil(pyramid, {pupil.contour.centre, pupil.contour.radius()});
      if (score_pupil(refitted, intensity) > score_pupil(pupil, intensity)) pupil = refitted;
    }
    best_pupil_score = std::max(best_pupil_score, score_pupil(pupil, intensity));
    const Limbus limbus = locate_limbus(pyramid, pupil, intensity, kUnitRayWeights);
    const float score = score_pupil(pupil, intensity) * (kBaseLimbusSupport + compute_mean(limbus.support));
    eyes.push_back({pupil, limbus, intensity, score});
  }
  return eyes;
}

std::optional<EyeHypothesis> select_best_eye(const std::vector<EyeHypothesis>& eyes) {
  std::optional<EyeHypothesis> best;
  for (const EyeHypothesis& eye : eyes) {
    if (std::ranges::any_of(eyes, [&](const EyeHypothesis& other) { return is_iris_of(eye.pupil, other); }))
      continue;
    if (!best || eye.score > best->score) best = eye;
  }
  return best;
}

// Returns the weight of each ray, which rises to 1 as its unoccluded fraction goes from `min_open_fraction`
// to `max_open_fraction`.
PerRay compute_ray_weights(const Eyelids& eyelids, float min_open_fraction, float max_open_fraction) {
  PerRay weights;
  for (int ray = 0; ray < kRayCount; ++ray)
    weights[ray] =
        std::lerp(kOccludedRayWeight, 1.0f,
                  ramp(eyelids.get_open_fraction_at_ray(ray), min_open_fraction, max_open_fraction));
  return weights;
}

// Eyelids bias both boundaries, but locating them requires the boundaries. They are therefore located from
// the initial boundaries, which are then fitted again on the unoccluded rays.
void trace_boundaries(const Pyramid& pyramid, EyeHypothesis& eye) {
  const Strip strip = unwrap_strip(pyramid, eye.compute_boundaries(), kCoarseWidth, kCoarseHeight);
  const Eyelids eyelids = find_eyelids(strip, eye.dilation(), eye.limbus.support, EyelidSearch::kCoarse);
  const PerRay pupil_weights = compute_ray_weights(eyelids, 0, 0.1f);
  const PerRay limbus_weights = compute_ray_weights(eyelids, 0.85f, 1);
  eye.pupil.contour = trace_pupil(pyramid, eye.pupil, eye.limbus.contour.stretch, pupil_weights);
  const Limbus initial = locate_limbus(pyramid, eye.pupil, eye.intensity, limbus_weights);
  eye.limbus = trace_limbus(pyramid, eye.pupil, eye.intensity, initial.contour, limbus_weights);

  const Stretch outer = eye.limbus.contour.elongation();
  const Stretch inner = eye.pupil.contour.elongation();
  const Stretch stretch = {std::lerp(outer.axial, inner.axial, kPupilStretchWeight),
                           std::lerp(outer.diagonal, inner.diagonal, kPupilStretchWeight)};
  eye.limbus.contour = eye.limbus.contour.reparameterize(stretch);
  eye.pupil.contour = trace_pupil(pyramid, eye.pupil, stretch, pupil_weights);
}

}  // namespace

std::optional<EyeHypothesis> find_eye(Image image) {
  std::optional<EyeHypothesis> best;
  Plane<uint8_t> best_filtered;
  for (const ReflectionCriteria& criteria : kReflectionCriteria) {
    Plane<uint8_t> filtered = remove_reflections(image, criteria);
    const std::optional<EyeHypothesis> eye = select_best_eye(find_eye_hypotheses(Pyramid(filtered.view())));
    if (eye && (!best || eye->score > best->score)) {
      best = eye;
      best_filtered = std::move(filtered);
    }
    if (best && best->score > kConfidentEyeScore) break;
  }
  if (best) trace_boundaries(Pyramid(best_filtered.view()), *best);
  return best;
}

}  // namespace irisfast::segment
