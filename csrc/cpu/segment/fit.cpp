#include "cpu/segment/fit.h"

#include <cstring>
#include <numeric>

#include "cpu/segment/least_squares.h"

namespace irisfast::segment {
namespace {

constexpr int kIterationCount = 4;
// The size and the centre have no prior value.
constexpr int kFreeCoefficientCount = 3;
// Damping keeps the free coefficients near their current values when there are few edges.
constexpr float kDamping = 0.1f;
// The number of rings that are summed together in registers.
constexpr int kLanes = 32;
constexpr float kVoteUnit = 80;
// The sum over all rays must fit in 16 bits.
constexpr int kMaxVotesPerRay = INT16_MAX / kRayCount;

struct Peak {
  float ring = 0;
  float strength = 0;
  float weight = 0;
};

// Returns the local maximum that is strongest after weighting by Tukey's biweight of its distance from
// `expected`.
Peak find_nearest_peak(const float* ray, int count, float expected, float window) {
  const int first = clip(expected - window, 1, count);
  const int last = clip(expected + window + 1, 0, count - 2);
  Peak best;
  for (int i = first; i <= last; ++i) {
    if (ray[i] <= 0 || ray[i] <= ray[i - 1] || ray[i] < ray[i + 1]) continue;
    const float rise = ray[i] - ray[i - 1];
    const float fall = ray[i] - ray[i + 1];
    const float ring = i + 0.5f * (rise - fall) / (rise + fall);
    const float weight = square(clip(1 - square((ring - expected) / window), 0, 1));
    if (ray[i] * weight > best.strength * best.weight) best = {ring, ray[i], weight};
  }
  return best;
}

// Quantizes each ray's edge strength, smooths it to cover the search stride, and pads it with `margin` zeros.
Plane<int16_t> pad_evidence(const Plane<float>& strength, int margin) {
  Plane<int16_t> padded(strength.width + 2 * margin + kLanes, kRayCount);
  for (int ray = 0; ray < kRayCount; ++ray) {
    const float* in = strength[ray];
    int16_t* out = padded[ray] + margin;
    for (int i = 1; i + 1 < strength.width; ++i)
      out[i] =
          static_cast<int16_t>(clip(kVoteUnit * (in[i - 1] + 2 * in[i] + in[i + 1]), 0, kMaxVotesPerRay));
  }
  return padded;
}

// Returns the ring that collects the most votes when it is displaced by `delta`, and the number of those
// votes.
std::pair<int, int> find_best_ring(const Plane<int16_t>& padded, int margin, const Rings& rings,
                                   const FourierCoefficients& delta) {
  const auto& basis = get_fourier_basis();
  const float inverse_step = 1 / rings.step;
  std::array<int, kRayCount> starts;
  for (int ray = 0; ray < kRayCount; ++ray) {
    const float offset = delta[1] * basis[1][ray] + delta[2] * basis[2][ray] + delta[3] * basis[3][ray] +
                         delta[4] * basis[4][ray];
    starts[ray] = static_cast<int>(clip(offset * inverse_step + margin + 0.5f, 0, 2 * margin));
  }
  // The vector type is explicit because the compiler otherwise keeps these sums in memory.
  using VoteVector = int16_t __attribute__((vector_size(16)));
  constexpr int kWidth = sizeof(VoteVector) / sizeof(int16_t);
  std::pair<int, int> best = {0, 0};
  for (int first = 0; first < rings.count; first += kLanes) {
    VoteVector sums[kLanes / kWidth] = {};
    for (int ray = 0; ray < kRayCount; ++ray) {
      const int16_t* evidence = padded[ray] + starts[ray] + first;
      for (VoteVector& sum : sums) {
        VoteVector part;
        std::memcpy(&part, evidence, sizeof part);
        sum += part;
        evidence += kWidth;
      }
    }
    int16_t totals[kLanes];
    std::memcpy(totals, sums, sizeof totals);
    const int16_t max_votes = find_maximum(totals, kLanes);
    if (max_votes > best.second) best = {first + (std::ranges::find(totals, max_votes) - totals), max_votes};
  }
  return best;
}

}  // namespace

float compute_mean(const PerRay& values) {
  return std::accumulate(values.begin(), values.end(), 0.0f) / kRayCount;
}

void EdgeMap::apply_ray_weights(const PerRay& weights) {
  for (int ray = 0; ray < kRayCount; ++ray)
    for (int ring = 0; ring < rings.count; ++ring) strength[ray][ring] *= weights[ray];
}

Contour EdgeMap::make_contour(const FourierCoefficients& delta) const {
  Contour result = rings.base;
  for (int term = 0; term < kCoefficientCount; ++term) result.coefficients[term] += delta[term];
  return result;
}

FourierCoefficients search_hough(const EdgeMap& edges, const HoughSearch& search) {
  const int margin = 2 * search.max_offset / edges.rings.step + 2;
  const Plane<int16_t> padded = pad_evidence(edges.strength, margin);
  const int step_count = std::lround(search.max_offset / search.stride);
  FourierCoefficients best_delta = {};
  float max_votes = 0;
  for (const auto& [shape, prior] : search.shapes) {
    for (int step_y = -step_count; step_y <= step_count; ++step_y) {
      for (int step_x = -step_count; step_x <= step_count; ++step_x) {
        const float shift = (square(step_x) + square(step_y)) / (step_count * (step_count + 1));
        if (shift > 1) continue;
        FourierCoefficients delta = {0, step_x * search.stride, step_y * search.stride, shape.axial,
                                     shape.diagonal};
        const auto [ring, evidence] = find_best_ring(padded, margin, edges.rings, delta);
        const float votes = evidence * (1 - search.shift_penalty * shift) * prior;
        if (votes <= max_votes) continue;
        max_votes = votes;
        best_delta = delta;
        best_delta[0] = edges.rings.ring_to_offset(ring);
      }
    }
  }
  return best_delta;
}

ContourFit refine_contour(const EdgeMap& edges, FourierCoefficients delta, Stretch shape,
                          const RefinementSchedule& schedule) {
  const Rings& rings = edges.rings;
  PerRay support = {};
  const FourierCoefficients preferred = stretch_to_coefficients(shape);
  for (int iteration = 0; iteration < kIterationCount; ++iteration) {
    const float window =
        std::lerp(schedule.initial_window, schedule.final_window, iteration / (kIterationCount - 1.0f)) /
        rings.step;
    const PerRay current = evaluate_series(delta);
    LeastSquares<kCoefficientCount> system;
    for (int ray = 0; ray < kRayCount; ++ray) {
      const Peak peak =
          find_nearest_peak(edges.strength[ray], rings.count, rings.offset_to_ring(current[ray]), window);
      support[ray] = peak.strength * peak.weight;
      if (support[ray] == 0) continue;
      FourierCoefficients row;
      for (int term = 0; term < kCoefficientCount; ++term) row[term] = get_fourier_basis()[term][ray];
      system.add_observation(row, rings.ring_to_offset(peak.ring), support[ray]);
    }
    for (int term = 0; term < kFreeCoefficientCount; ++term) system.add_prior(term, delta[term], kDamping);
    for (int term = kFreeCoefficientCount; term < kCoefficientCount; ++term)
      system.add_prior(term, preferred[term] - rings.base.coefficients[term],
                       schedule.stiffness[(term - kFreeCoefficientCount) / 2]);
    delta = system.solve();
  }
  return {delta, support};
}

}  // namespace irisfast::segment
