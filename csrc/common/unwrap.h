// Daugman's rubber-sheet model. Positions are float32 with a fixed order of operations, and interpolation
// weights are integers, so every back end computes identical samples. The reference implementation is
// reference/codes.py.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "common/inline.h"

namespace irisfast {

struct RubberSheet {
  const float* radii;  // [rows]: normalized radius, from 0 at the pupil to 1 at the limbus
  int rows, columns;
  bool bilinear, clockwise;
  // Pixels at or above this grey level are masked.
  int saturation;
};

struct Point {
  float x, y;
};

// A batch of equally sized eye images with their boundaries.
struct EyeBatch {
  const std::uint8_t* pixels;  // [count][height][width]
  const std::uint8_t* masks;   // [count][height][width], or null if every pixel is usable
  const Point* boundaries;     // [count][pupil, limbus][point_count]
  std::int64_t count;
  int height, width, point_count;

  IRISFAST_INLINE EyeBatch select_image(std::int64_t index) const {
    const std::int64_t offset = index * height * width;
    return {pixels + offset,
            masks != nullptr ? masks + offset : nullptr,
            boundaries + index * 2 * point_count,
            1,
            height,
            width,
            point_count};
  }
};

struct Ray {
  Point pupil, limbus;
};

struct Sample {
  std::uint8_t value, usable;
};

IRISFAST_INLINE Point interpolate(Point start, Point end, float fraction) {
  return {start.x + fraction * (end.x - start.x), start.y + fraction * (end.y - start.y)};
}

// Returns the ray that strip column `column` samples in the first image of `eyes`.
IRISFAST_INLINE Ray compute_ray(const RubberSheet& sheet, const EyeBatch& eyes, int column) {
  const int angle_index = sheet.clockwise ? column : (sheet.columns - column) % sheet.columns;
  const std::int64_t position = std::int64_t{angle_index} * eyes.point_count;
  const auto before = static_cast<int>(position / sheet.columns);
  const int after = before + 1 == eyes.point_count ? 0 : before + 1;
  const float fraction = static_cast<float>(position % sheet.columns) / static_cast<float>(sheet.columns);
  const Point* pupil = eyes.boundaries;
  const Point* limbus = pupil + eyes.point_count;
  return {interpolate(pupil[before], pupil[after], fraction),
          interpolate(limbus[before], limbus[after], fraction)};
}

IRISFAST_INLINE Sample sample_pixel(const RubberSheet& sheet, const EyeBatch& eyes, const Ray& ray,
                                    float radius) {
  constexpr int kFractionBits = 7;
  constexpr int kOne = 1 << kFractionBits;
  const auto [x, y] = interpolate(ray.pupil, ray.limbus, radius);
  // The negated test also rejects NaN, so the conversions below cannot overflow.
  if (!(x > -1 && y > -1 && x < static_cast<float>(eyes.width) && y < static_cast<float>(eyes.height))) {
    return {};
  }
  const std::int64_t width = eyes.width;
  const std::int64_t height = eyes.height;
  const std::int64_t column = lrintf(x);
  const std::int64_t row = lrintf(y);
  if (column < 0 || row < 0 || column >= width || row >= height) return {};
  int value = eyes.pixels[row * width + column];
  const bool usable =
      value < sheet.saturation && (eyes.masks == nullptr || eyes.masks[row * width + column] != 0);
  if (sheet.bilinear) {
    const std::int64_t fixed_x = lrintf(x * kOne);
    const std::int64_t fixed_y = lrintf(y * kOne);
    const std::int64_t left = maximum<std::int64_t>(fixed_x >> kFractionBits, 0);
    const std::int64_t right = minimum((fixed_x >> kFractionBits) + 1, width - 1);
    const std::uint8_t* top = eyes.pixels + maximum<std::int64_t>(fixed_y >> kFractionBits, 0) * width;
    const std::uint8_t* bottom = eyes.pixels + minimum((fixed_y >> kFractionBits) + 1, height - 1) * width;
    const auto weight_x = static_cast<int>(fixed_x & (kOne - 1));
    const auto weight_y = static_cast<int>(fixed_y & (kOne - 1));
    const int upper = top[left] * (kOne - weight_x) + top[right] * weight_x;
    const int lower = bottom[left] * (kOne - weight_x) + bottom[right] * weight_x;
    value = (upper * (kOne - weight_y) + lower * weight_y + kOne * kOne / 2) >> (2 * kFractionBits);
  }
  return {static_cast<std::uint8_t>(value), static_cast<std::uint8_t>(usable)};
}

}  // namespace irisfast
