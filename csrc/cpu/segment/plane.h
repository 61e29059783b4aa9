// Small two-dimensional arrays, and the order statistics that every stage of the segmenter uses.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <vector>

namespace irisfast::segment {

inline constexpr float kTwoPi = 2 * std::numbers::pi_v<float>;

// Pixel centres lie at integers, and y grows downwards.
struct ImagePoint {
  float x = 0;
  float y = 0;
};

inline float square(float value) { return value * value; }
inline float distance(ImagePoint a, ImagePoint b) { return std::sqrt(square(a.x - b.x) + square(a.y - b.y)); }

// Unlike std::clamp, this takes its arguments by value, so that loops over it vectorise, and it maps NaN to
// `low`.
inline float clip(float value, float low, float high) {
  value = value > low ? value : low;
  return value < high ? value : high;
}

// Returns 0 at `start` and 1 at `end`. The result is linear between them and constant outside.
inline float ramp(float value, float start, float end) { return clip((value - start) / (end - start), 0, 1); }

// Returns N evenly spaced points on the unit circle. The first lies `phase` steps after the positive x axis.
template <int N>
std::array<ImagePoint, N> make_unit_circle(float phase = 0) {
  std::array<ImagePoint, N> points;
  for (int i = 0; i < N; ++i)
    points[i] = {std::cos(kTwoPi * (i + phase) / N), std::sin(kTwoPi * (i + phase) / N)};
  return points;
}

// A non-owning view of contiguous rows.
template <class T>
struct PlaneView {
  T* data = nullptr;
  int width = 0;
  int height = 0;

  T* operator[](int y) const { return data + static_cast<std::ptrdiff_t>(y) * width; }
};

using Image = PlaneView<const uint8_t>;

template <class T>
struct Plane {
  int width = 0;
  int height = 0;
  std::vector<T> values;

  Plane() = default;
  Plane(int width, int height, T fill = {})
      : width(width), height(height), values(static_cast<size_t>(width) * height, fill) {}

  T* operator[](int y) { return values.data() + static_cast<std::ptrdiff_t>(y) * width; }
  const T* operator[](int y) const { return values.data() + static_cast<std::ptrdiff_t>(y) * width; }
  const T* get_clamped_row(int y) const { return (*this)[std::clamp(y, 0, height - 1)]; }
  PlaneView<const T> view() const { return {values.data(), width, height}; }
};

// Returns the maximum of 0 and `count` integers. Unlike std::max_element, this vectorises.
template <class T>
T find_maximum(const T* values, size_t count) {
  T result = 0;
  for (size_t i = 0; i < count; ++i) result = values[i] > result ? values[i] : result;
  return result;
}

template <class T>
Plane<T> transpose(const Plane<T>& plane) {
  Plane<T> result(plane.height, plane.width);
  for (int y = 0; y < plane.height; ++y)
    for (int x = 0; x < plane.width; ++x) result[x][y] = plane[y][x];
  return result;
}

// Computes quantiles of grey levels by counting, which is several times faster than selection.
class Histogram {
 public:
  void add(float level) {
    ++counts_[static_cast<int>(clip(level + 0.5f, 0, kLevels - 1))];
    ++total_;
  }
  int total() const { return total_; }

  // Interpolates within the bin that holds the quantile. Returns 0 if the histogram is empty.
  float compute_quantile(float fraction) const {
    float remaining = fraction * total_;
    for (int level = 0; level < kLevels; ++level) {
      if (counts_[level] > 0 && remaining <= counts_[level]) return level - 0.5f + remaining / counts_[level];
      remaining -= counts_[level];
    }
    return 0;
  }

 private:
  static constexpr int kLevels = 256;
  int counts_[kLevels] = {};
  int total_ = 0;
};

// Returns 0 if `values` is empty.
inline float compute_quantile(std::vector<float> values, float fraction) {
  if (values.empty()) return 0;
  const auto nth = values.begin() + std::lround(fraction * (values.size() - 1));
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

}  // namespace irisfast::segment
