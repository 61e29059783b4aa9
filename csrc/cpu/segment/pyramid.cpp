#include "cpu/segment/pyramid.h"

namespace irisfast::segment {
namespace {

constexpr int kMinSide = 12;
constexpr int kBatchSize = 64;

// The work is split into three loops, so that only the middle one, which gathers pixels, is not vectorised.
void sample_batch(Image image, float scale, const float* xs, const float* ys, int count, float* out) {
  int columns[kBatchSize], rows[kBatchSize];
  float weights_x[kBatchSize], weights_y[kBatchSize];
  const int last_column = image.width - 2;
  const int last_row = image.height - 2;
  for (int i = 0; i < count; ++i) {
    const float x = clip((xs[i] + 0.5f) * scale - 0.5f, 0, last_column + 1);
    const float y = clip((ys[i] + 0.5f) * scale - 0.5f, 0, last_row + 1);
    const int column = static_cast<int>(x);
    const int row = static_cast<int>(y);
    columns[i] = column < last_column ? column : last_column;
    rows[i] = row < last_row ? row : last_row;
    weights_x[i] = x - columns[i];
    weights_y[i] = y - rows[i];
  }
  uint32_t corners[kBatchSize];
  for (int i = 0; i < count; ++i) {
    const uint8_t* above = image[rows[i]] + columns[i];
    const uint8_t* below = above + image.width;
    const uint16_t top = above[0] | above[1] << 8;
    const uint16_t bottom = below[0] | below[1] << 8;
    corners[i] = top | static_cast<uint32_t>(bottom) << 16;
  }
  for (int i = 0; i < count; ++i) {
    const auto get_corner = [&](int index) -> float {
      return static_cast<int>(corners[i] >> 8 * index & 255);
    };
    const float top = get_corner(0) + weights_x[i] * (get_corner(1) - get_corner(0));
    const float bottom = get_corner(2) + weights_x[i] * (get_corner(3) - get_corner(2));
    out[i] = top + weights_y[i] * (bottom - top);
  }
}

}  // namespace

Plane<uint8_t> downsample(Image image) {
  const int width = image.width / 2;
  Plane<uint8_t> result(width, image.height / 2);
  for (int y = 0; y < result.height; ++y) {
    const uint8_t* above = image[2 * y];
    const uint8_t* below = image[2 * y + 1];
    uint8_t* out = result[y];
    for (int x = 0; x < width; ++x)
      out[x] = (above[2 * x] + above[2 * x + 1] + below[2 * x] + below[2 * x + 1] + 2) >> 2;
  }
  return result;
}

Pyramid::Pyramid(Image image) : image_(image) {
  while (std::min(image.width, image.height) >= 2 * kMinSide) {
    downsampled_.push_back(downsample(image));
    image = downsampled_.back().view();
  }
}

void Pyramid::sample(const float* xs, const float* ys, int count, float spacing, float* out) const {
  int index = 0;
  while (index + 1 < level_count() && (2 << index) <= spacing) ++index;
  for (int start = 0; start < count; start += kBatchSize)
    sample_batch(level(index), 1.0f / (1 << index), xs + start, ys + start,
                 std::min(kBatchSize, count - start), out + start);
}

}  // namespace irisfast::segment
