// Every region is an annulus, so each of its rows is at most two runs of pixels. Each run takes one square
// root, and no distance is computed per pixel. Medians come from 256-bin histograms.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <vector>

#include "cpu/quality.h"

namespace irisfast::quality {
namespace {

using LevelCounts = std::array<std::int32_t, 256>;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// The mask covers only the iris. A sclera pixel is treated as unoccluded if the iris is visible on the same
// ray, at this fraction of the pixel's distance from the centre.
constexpr double kScleraToIrisRatio = 0.8;

// kFocusKernel is the upper-left quadrant of the mirror-symmetric 9x9 kernel, including its centre.
constexpr int kFocusRadius = 4;
constexpr int kFocusStep = 4;
constexpr std::int16_t kFocusKernel[5][5] = {
    {0, 1, 1, 2, 2}, {1, 2, 4, 5, 5}, {1, 4, 5, 3, 0}, {2, 5, 3, -12, -24}, {2, 5, 0, -24, -40}};

struct PixelRun {
  int begin, end;
  int length() const { return std::max(end - begin, 0); }
};

// Returns the columns of row `y` that lie within `circle`.
PixelRun compute_chord(Circle circle, int y) {
  const double squared = circle.radius * circle.radius - (y - circle.y) * (y - circle.y);
  if (squared < 0) return {0, 0};
  const double half_length = std::sqrt(squared);
  return {static_cast<int>(std::ceil(circle.x - half_length)),
          static_cast<int>(std::floor(circle.x + half_length)) + 1};
}

// Calls visit(y, run) for the pixels inside `outer` and outside `inner`, including those outside the image.
template <class Visit>
void for_each_run(Circle inner, Circle outer, Visit visit) {
  for (int y = static_cast<int>(std::ceil(outer.y - outer.radius)); y <= outer.y + outer.radius; ++y) {
    const PixelRun outer_run = compute_chord(outer, y);
    const PixelRun inner_run = inner.radius > 0 ? compute_chord(inner, y) : PixelRun{0, 0};
    if (inner_run.length() == 0) {
      visit(y, outer_run);
    } else {
      visit(y, PixelRun{outer_run.begin, std::min(inner_run.begin, outer_run.end)});
      visit(y, PixelRun{std::max(inner_run.end, outer_run.begin), outer_run.end});
    }
  }
}

// Calls visit(y, run) for the part of the annulus that lies inside the image.
template <class Visit>
void for_each_clipped_run(const MaskedImage& eye, Circle inner, Circle outer, Visit visit) {
  for_each_run(inner, outer, [&](int y, PixelRun run) {
    if (y >= 0 && y < eye.height) visit(y, PixelRun{std::max(run.begin, 0), std::min(run.end, eye.width)});
  });
}

std::ptrdiff_t get_pixel_offset(const MaskedImage& eye, int y, int x) {
  return std::ptrdiff_t{y} * eye.width + x;
}

double compute_median(const LevelCounts& counts) {
  LevelCounts cumulative;
  std::partial_sum(counts.begin(), counts.end(), cumulative.begin());
  const int total = cumulative.back();
  if (total == 0) return kNaN;
  const auto find_level_at_rank = [&](int rank) {
    return std::ranges::upper_bound(cumulative, rank) - cumulative.begin();
  };
  return static_cast<double>(find_level_at_rank((total - 1) / 2) + find_level_at_rank(total / 2)) / 2;
}

template <class Usable>
double compute_annulus_median(const MaskedImage& eye, Circle inner, Circle outer, Usable usable) {
  LevelCounts counts{};
  for_each_clipped_run(eye, inner, outer, [&](int y, PixelRun run) {
    for (int x = run.begin; x < run.end; ++x) counts[eye.pixels[get_pixel_offset(eye, y, x)]] += usable(y, x);
  });
  return compute_median(counts);
}

double compute_entropy(const MaskedImage& eye) {
  // Adjacent pixels often have the same level. Separate histograms avoid a store-to-load dependency between
  // their increments.
  constexpr int kLanes = 4;
  std::array<LevelCounts, kLanes> lanes{};
  const std::ptrdiff_t size = get_pixel_offset(eye, eye.height, 0);
  std::ptrdiff_t i = 0;
  for (; i + kLanes <= size; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) ++lanes[lane][eye.pixels[i + lane]];
  }
  for (; i < size; ++i) ++lanes[0][eye.pixels[i]];
  double bits = 0;
  for (int level = 0; level < 256; ++level) {
    double probability = 0;
    for (const LevelCounts& lane : lanes) probability += lane[level];
    probability /= static_cast<double>(size);
    if (probability > 0) bits -= probability * std::log2(probability);
  }
  return bits;
}

double compute_focus_power(const MaskedImage& eye) {
  // Row u of `columns` holds the response of the kernel column at distance u from the centre. The absolute
  // values of a column's taps sum to at most 102, so the response fits in 16 bits.
  std::vector<std::int16_t> columns(static_cast<std::size_t>(kFocusRadius + 1) * eye.width);
  const int width = eye.width;
  double sum = 0;
  double count = 0;
  for (int y = kFocusRadius; y + kFocusRadius < eye.height; y += kFocusStep) {
    const std::uint8_t* __restrict centre = eye.pixels + get_pixel_offset(eye, y, 0);
    for (int u = 0; u <= kFocusRadius; ++u) {
      std::int16_t* __restrict out = columns.data() + get_pixel_offset(eye, u, 0);
      for (int x = 0; x < width; ++x) {
        int response = kFocusKernel[kFocusRadius][kFocusRadius - u] * centre[x];
        for (int v = 1; v <= kFocusRadius; ++v) {
          response += kFocusKernel[kFocusRadius - v][kFocusRadius - u] *
                      (centre[x - v * width] + centre[x + v * width]);
        }
        out[x] = static_cast<std::int16_t>(response);
      }
    }
    for (int x = kFocusRadius; x + kFocusRadius < width; x += kFocusStep, ++count) {
      int response = columns[x];
      for (int u = 1; u <= kFocusRadius; ++u) {
        response += columns[get_pixel_offset(eye, u, x - u)] + columns[get_pixel_offset(eye, u, x + u)];
      }
      sum += static_cast<double>(response) * response;
    }
  }
  return count > 0 ? sum / count : 0;
}

}  // namespace

EyeStatistics compute_eye_statistics(const MaskedImage& eye, Circle pupil, Circle iris) {
  const auto make_pupil_circle = [&](double radius) { return Circle{pupil.x, pupil.y, radius}; };
  const auto make_iris_circle = [&](double radius) { return Circle{iris.x, iris.y, radius}; };
  const auto is_visible = [&](int y, int x) { return eye.mask[get_pixel_offset(eye, y, x)] != 0; };
  const auto project_to_iris = [](int coordinate, double centre, int size) {
    return static_cast<int>(
        std::clamp(centre + kScleraToIrisRatio * (coordinate - centre) + 0.5, 0.0, size - 1.0));
  };
  const auto is_adjacent_iris_visible = [&](int y, int x) {
    return is_visible(project_to_iris(y, iris.y, eye.height), project_to_iris(x, iris.x, eye.width));
  };
  const double middle_radius = (pupil.radius + iris.radius) / 2;

  EyeStatistics result{};
  for_each_run(pupil, iris, [&](int, PixelRun run) { result.annulus_pixels += run.length(); });
  for_each_clipped_run(eye, pupil, iris, [&](int y, PixelRun run) {
    int usable = 0;
    for (int x = run.begin; x < run.end; ++x) usable += is_visible(y, x);
    result.usable_pixels += usable;
  });
  result.pupil_median =
      compute_annulus_median(eye, {}, make_pupil_circle(0.8 * pupil.radius), [](int, int) { return true; });
  result.inner_iris_median = compute_annulus_median(eye, make_pupil_circle(1.1 * pupil.radius),
                                                    make_pupil_circle(middle_radius), is_visible);
  result.outer_iris_median = compute_annulus_median(eye, make_iris_circle(middle_radius),
                                                    make_iris_circle(0.9 * iris.radius), is_visible);
  result.sclera_median =
      compute_annulus_median(eye, make_iris_circle(1.1 * iris.radius), make_iris_circle(1.2 * iris.radius),
                             is_adjacent_iris_visible);
  result.entropy = compute_entropy(eye);
  result.focus_power = compute_focus_power(eye);
  return result;
}

}  // namespace irisfast::quality
