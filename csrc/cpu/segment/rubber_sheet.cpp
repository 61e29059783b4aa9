#include "cpu/segment/rubber_sheet.h"

namespace irisfast::segment {
namespace {

// With a spacing below 1 / sqrt(2), a grid at any angle covers every pixel.
constexpr float kRasterSpacing = 0.7f;

// Column c covers the angles from c to c + 1 columns, so the first lies half a column after ray 0.
ResampledPolygon compute_column_centres(const std::array<ImagePoint, kRayCount>& vertices, int width) {
  return {vertices, width, 0.5f * kRayCount / width};
}

float find_longest_side(const std::array<ImagePoint, kRayCount>& vertices) {
  float longest = 0;
  for (int ray = 0; ray < kRayCount; ++ray)
    longest = std::max(longest, distance(vertices[ray], vertices[(ray + 1) % kRayCount]));
  return longest;
}

// Marks exactly constant regions as padding, because sensor data always contains noise.
void invalidate_padding(Strip& strip) {
  const int width = strip.levels.width;
  const int offset = width / 64;
  for (int row = 0; row < strip.levels.height; ++row) {
    const float* levels = strip.levels[row];
    const float* outer = strip.levels.get_clamped_row(row + strip.levels.height / 8);
    uint8_t* valid = strip.valid[row];
    for (int i = offset; i < width - offset; ++i)
      valid[i] &=
          (levels[i] != levels[i - offset]) | (levels[i] != levels[i + offset]) | (levels[i] != outer[i]);
  }
}

}  // namespace

Strip unwrap_strip(const Pyramid& pyramid, const Boundaries& boundaries, int width, int height) {
  const ResampledPolygon inner = compute_column_centres(boundaries.pupil, width);
  const ResampledPolygon outer = compute_column_centres(boundaries.limbus, width);
  const float spacing = find_longest_side(boundaries.limbus) * kRayCount / width;
  const float right = pyramid.level(0).width - 1;
  const float bottom = pyramid.level(0).height - 1;
  Strip strip{{width, height}, {width, height}};
  std::vector<float> buffer(2 * width);
  float* xs = buffer.data();
  float* ys = xs + width;
  for (int row = 0; row < height; ++row) {
    const float radial_fraction = (row + 0.5f) / height;
    for (int i = 0; i < width; ++i) xs[i] = inner.xs[i] + radial_fraction * (outer.xs[i] - inner.xs[i]);
    for (int i = 0; i < width; ++i) ys[i] = inner.ys[i] + radial_fraction * (outer.ys[i] - inner.ys[i]);
    uint8_t* valid = strip.valid[row];
    for (int i = 0; i < width; ++i)
      valid[i] = (xs[i] >= 0) & (ys[i] >= 0) & (xs[i] <= right) & (ys[i] <= bottom);
    pyramid.sample(xs, ys, width, spacing, strip.levels[row]);
  }
  invalidate_padding(strip);
  return strip;
}

void rasterize_mask(const Plane<uint8_t>& usable, const Boundaries& boundaries, PlaneView<uint8_t> mask) {
  const int ray_count =
      static_cast<int>(find_longest_side(boundaries.limbus) * kRayCount / kRasterSpacing) + 1;
  const ResampledPolygon inner = compute_column_centres(boundaries.pupil, ray_count);
  const ResampledPolygon outer = compute_column_centres(boundaries.limbus, ray_count);
  const Plane<uint8_t> columns = transpose(usable);
  // Coordinates are in fixed point, with half a pixel added so that truncation rounds to nearest.
  constexpr int kShift = 24;
  const auto to_fixed_point = [](float value) { return static_cast<int64_t>(value * (1 << kShift)); };
  for (int ray = 0; ray < ray_count; ++ray) {
    const uint8_t* cells = columns[static_cast<int>((ray + 0.5) * usable.width / ray_count)];
    const float dx = outer.xs[ray] - inner.xs[ray];
    const float dy = outer.ys[ray] - inner.ys[ray];
    const int step_count = static_cast<int>(std::sqrt(dx * dx + dy * dy) / kRasterSpacing) + 1;
    const int64_t step_x = to_fixed_point(dx / step_count);
    const int64_t step_y = to_fixed_point(dy / step_count);
    const int64_t step_row = ((int64_t{usable.height} << kShift) - 1) / step_count;
    int64_t x = to_fixed_point(inner.xs[ray] + 0.5f);
    int64_t y = to_fixed_point(inner.ys[ray] + 0.5f);
    int64_t row = 0;
    for (int step = 0; step <= step_count; ++step, x += step_x, y += step_y, row += step_row) {
      // Negative coordinates wrap to large values and fail the bounds check.
      const uint64_t column = x >> kShift;
      const uint64_t pixel_row = y >> kShift;
      if (column < static_cast<uint64_t>(mask.width) && pixel_row < static_cast<uint64_t>(mask.height))
        mask.data[pixel_row * mask.width + column] = cells[row >> kShift];
    }
  }
}

}  // namespace irisfast::segment
