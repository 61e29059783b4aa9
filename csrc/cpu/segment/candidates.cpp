// A disc is scored by the fraction of its rim whose gradient points outwards. Gradient magnitudes saturate,
// so a faint complete rim outscores a strong partial one. With one agreement plane per direction, the score
// of one radius at every centre is a sum of shifted byte planes, which vectorises.
#include "cpu/segment/candidates.h"

#include <array>
#include <span>
#include <tuple>

namespace irisfast::segment {
namespace {

// The search starts on the first pyramid level whose short side is at most this many pixels.
constexpr int kMaxSearchSide = 200;
constexpr int kDirectionCount = 16;
// The sum over a rim must fit in a byte.
constexpr int kMaxAgreement = 255 / kDirectionCount;
constexpr std::array kRadii = {2.5f, 3.2f, 4.0f, 5.0f, 6.3f, 8.0f};
// Later pyramid levels search only the last octave of kRadii.
constexpr size_t kRadiiPerOctave = 3;
constexpr int kMargin = 8;                // the largest radius
constexpr float kMaxPupilRadius = 0.42f;  // relative to the image's short side
// A gradient of this fraction of the intensity range per pixel has half the maximum weight.
constexpr float kHalfSaturationGradient = 0.02f;
// A gradient whose cosine with the radial direction is below this has no weight.
constexpr float kMinCosine = 0.7f;
constexpr float kMinRimScore = 0.15f;         // relative to a complete rim
constexpr float kMinRelativeRimScore = 0.6f;  // relative to the best rim of the same radius

// The penalties and the bonus are fractions of a candidate's score.
constexpr float kBrightnessPenalty = 0.45f;
constexpr float kRoughnessPenalty = 0.7f;
// This penalty is divided by the radius in search pixels, because eyelashes form small rims by chance.
constexpr float kSmallRadiusPenalty = 0.8f;
constexpr float kNestedBonus = 0.3f;

constexpr size_t kShortlistSize = 80;
constexpr size_t kMaxCandidates = 8;

const std::array<ImagePoint, kDirectionCount>& get_directions() {
  static const auto table = make_unit_circle<kDirectionCount>();
  return table;
}

using AgreementPlanes = std::array<Plane<uint8_t>, kDirectionCount>;

// Computes the agreement of each pixel's gradient with each direction, in planes with a margin of zeros.
AgreementPlanes measure_agreement(Image image, float half_gradient) {
  const int width = image.width;
  AgreementPlanes planes;
  planes.fill(Plane<uint8_t>(width + 2 * kMargin, image.height + 2 * kMargin));
  // In fixed point, agreement = (gradient . direction - threshold) >> kShift.
  constexpr int kShift = 8;
  constexpr int kUnit = 32;
  const float gain = (kMaxAgreement << kShift) / (1 - kMinCosine) / kUnit;
  std::vector<int16_t> buffer(3 * width);
  int16_t* gx = buffer.data();
  int16_t* gy = gx + width;
  int16_t* threshold = gy + width;
  for (int y = 1; y + 1 < image.height; ++y) {
    const uint8_t* above = image[y - 1];
    const uint8_t* row = image[y];
    const uint8_t* below = image[y + 1];
    for (int x = 1; x < width - 1; ++x) {
      const float dx =
          above[x + 1] - above[x - 1] + 2 * (row[x + 1] - row[x - 1]) + below[x + 1] - below[x - 1];
      const float dy = below[x - 1] - above[x - 1] + 2 * (below[x] - above[x]) + below[x + 1] - above[x + 1];
      const float length = std::sqrt(dx * dx + dy * dy);
      // The Sobel filter has a gain of 8.
      const float scale = gain / (length + 8 * half_gradient);
      gx[x] = static_cast<int16_t>(dx * scale);
      gy[x] = static_cast<int16_t>(dy * scale);
      threshold[x] = static_cast<int16_t>(length * scale * (kMinCosine * kUnit));
    }
    for (int k = 0; k < kDirectionCount; ++k) {
      const int16_t cosine = get_directions()[k].x * kUnit;
      const int16_t sine = get_directions()[k].y * kUnit;
      uint8_t* out = planes[k][y + kMargin] + kMargin;
      for (int x = 0; x < width; ++x) {
        const int16_t excess = gx[x] * cosine + gy[x] * sine - threshold[x];
        out[x] = (excess > 0 ? excess : int16_t{0}) >> kShift;
      }
    }
  }
  return planes;
}

Plane<uint8_t> sum_rims(const AgreementPlanes& planes, float radius) {
  const int width = planes[0].width - 2 * kMargin;
  Plane<uint8_t> sums(width, planes[0].height - 2 * kMargin);
  for (int k = 0; k < kDirectionCount; ++k) {
    const int dx = std::lround(radius * get_directions()[k].x);
    const int dy = std::lround(radius * get_directions()[k].y);
    for (int y = 0; y < sums.height; ++y) {
      const uint8_t* shifted = planes[k][y + kMargin + dy] + kMargin + dx;
      uint8_t* out = sums[y];
      for (int x = 0; x < width; ++x) out[x] += shifted[x];
    }
  }
  return sums;
}

bool is_peak(const Plane<uint8_t>& sums, int x, int y) {
  for (int row = y - 1; row <= y + 1; ++row)
    if (std::max({sums[row][x - 1], sums[row][x], sums[row][x + 1]}) > sums[y][x]) return false;
  return true;
}

// Appends a copy of `prototype` at each local maximum of `sums`, with its score multiplied by the rim score
// and the interior darkness.
void collect_peaks(const Plane<uint8_t>& sums, Image image, IntensityRange intensity,
                   PupilCandidate prototype, float scale, std::vector<PupilCandidate>& candidates) {
  const float max_sum = kMaxAgreement * kDirectionCount;
  const int min_sum =
      std::max(kMinRimScore * max_sum, kMinRelativeRimScore * find_maximum(sums[0], sums.values.size()));
  for (int y = 1; y + 1 < sums.height; ++y) {
    if (find_maximum(sums[y], sums.width) < min_sum) continue;
    for (int x = 1; x + 1 < sums.width; ++x) {
      if (sums[y][x] < min_sum || !is_peak(sums, x, y)) continue;
      const float inside = std::min({image[y][x - 1], image[y][x + 1], image[y - 1][x], image[y + 1][x]});
      const float darkness = 1 - kBrightnessPenalty * ramp(inside, intensity.dark, intensity.bright);
      const ImagePoint centre{(x + 0.5f) * scale - 0.5f, (y + 0.5f) * scale - 0.5f};
      candidates.push_back({centre, prototype.radius, prototype.score * sums[y][x] / max_sum * darkness});
    }
  }
}

bool are_duplicates(const PupilCandidate& a, const PupilCandidate& b) {
  const auto [small, large] = std::minmax(a.radius, b.radius);
  return large < 1.2f * small && distance(a.centre, b.centre) < 0.5f * large;
}

std::vector<PupilCandidate> suppress_non_maxima(std::vector<PupilCandidate> candidates, size_t count) {
  // Ties are broken, so that the order is the same with every standard library.
  std::ranges::sort(candidates, std::greater{}, [](const PupilCandidate& candidate) {
    return std::tie(candidate.score, candidate.radius, candidate.centre.x, candidate.centre.y);
  });
  std::vector<PupilCandidate> distinct;
  for (const PupilCandidate& candidate : candidates) {
    if (std::ranges::none_of(distinct,
                             [&](const PupilCandidate& kept) { return are_duplicates(kept, candidate); }))
      distinct.push_back(candidate);
    if (distinct.size() == count) break;
  }
  return distinct;
}

// Returns 0 for a uniform interior and approaches 1 for a rough one. This rejects eyelash clusters, which
// resemble a dark disc only at low resolution.
float measure_roughness(const Pyramid& pyramid, const PupilCandidate& candidate) {
  std::array<float, 3 * kDirectionCount> xs, ys, levels;
  constexpr std::array kScales = {0.35f, 0.65f, 1.35f};
  for (size_t i = 0; i < levels.size(); ++i) {
    const float sample_radius = kScales[i / kDirectionCount] * candidate.radius;
    xs[i] = candidate.centre.x + sample_radius * get_directions()[i % kDirectionCount].x;
    ys[i] = candidate.centre.y + sample_radius * get_directions()[i % kDirectionCount].y;
  }
  pyramid.sample(xs.data(), ys.data(), levels.size(), candidate.radius / 16, levels.data());
  const std::vector<float> inside(levels.begin(), levels.end() - kDirectionCount);
  const std::vector<float> outside(levels.end() - kDirectionCount, levels.end());
  const float low = compute_quantile(inside, 0.15f);
  const float spread = compute_quantile(inside, 0.65f) - low;
  return spread / (spread + 0.3f * std::max(compute_quantile(outside, 0.5f) - low, 1.0f));
}

// Raises the score of a disc that is centred in a larger one, because it is probably the pupil of a dark
// iris.
void add_nested_bonus(std::vector<PupilCandidate>& candidates) {
  const std::vector<PupilCandidate> enclosing_candidates = candidates;
  for (PupilCandidate& candidate : candidates) {
    float enclosing_score = 0;
    for (const PupilCandidate& outer : enclosing_candidates) {
      const float dilation = candidate.radius / outer.radius;
      if (dilation > 0.17f && dilation < 0.7f &&
          distance(candidate.centre, outer.centre) < 0.25f * outer.radius)
        enclosing_score = std::max(enclosing_score, outer.score);
    }
    candidate.score += kNestedBonus * enclosing_score;
  }
}

int find_first_search_level(const Pyramid& pyramid) {
  int index = 0;
  while (std::min(pyramid.level(index).width, pyramid.level(index).height) > kMaxSearchSide) ++index;
  return index;
}

}  // namespace

IntensityRange measure_intensity_range(const Pyramid& pyramid) {
  const Image image = pyramid.level(find_first_search_level(pyramid));
  Histogram levels;
  // Constant regions are excluded, because padding may cover most of the image.
  for (int y = 1; y + 1 < image.height; y += 2)
    for (int x = 1; x + 1 < image.width; x += 2)
      if (image[y - 1][x - 1] != image[y + 1][x + 1]) levels.add(image[y][x]);
  return {levels.compute_quantile(0.002f), levels.compute_quantile(0.95f)};
}

std::vector<PupilCandidate> find_pupil_candidates(const Pyramid& pyramid, IntensityRange intensity) {
  const int first = find_first_search_level(pyramid);
  const float max_radius = kMaxPupilRadius * std::min(pyramid.level(0).width, pyramid.level(0).height);
  std::vector<PupilCandidate> candidates;
  for (int level = first; level < pyramid.level_count(); ++level) {
    const Image image = pyramid.level(level);
    const float scale = 1 << level;
    const AgreementPlanes agreement = measure_agreement(image, kHalfSaturationGradient * intensity.range());
    for (const float radius : std::span(kRadii).last(level == first ? kRadii.size() : kRadiiPerOctave)) {
      if (radius * scale > max_radius) break;
      const float weight = 1 - kSmallRadiusPenalty / (radius * (1 << (level - first)));
      collect_peaks(sum_rims(agreement, radius), image, intensity, {{}, radius * scale, weight}, scale,
                    candidates);
    }
  }
  candidates = suppress_non_maxima(std::move(candidates), kShortlistSize);
  for (PupilCandidate& candidate : candidates)
    candidate.score *= 1 - kRoughnessPenalty * measure_roughness(pyramid, candidate);
  add_nested_bonus(candidates);
  return suppress_non_maxima(std::move(candidates), kMaxCandidates);
}

}  // namespace irisfast::segment
