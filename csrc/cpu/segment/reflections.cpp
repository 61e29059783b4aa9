#include "cpu/segment/reflections.h"

namespace irisfast::segment {
namespace {

// These radii are relative to the image's short side.
constexpr float kEyelashRadius = 0.005f;
constexpr float kHaloRadius = 0.008f;

constexpr auto kMin = [](uint8_t a, uint8_t b) { return a < b ? a : b; };
constexpr auto kMax = [](uint8_t a, uint8_t b) { return a > b ? a : b; };

// Erodes (kMin) or dilates (kMax) with a square structuring element. The filter is separable, and each pass
// nearly triples the window's width, so the cost is logarithmic in `radius`.
template <class Select>
Plane<uint8_t> apply_morphology(Image image, int radius, Select select) {
  const int width = image.width;
  Plane<uint8_t> result(width, image.height);
  Plane<uint8_t> previous(width, image.height);
  std::copy(image[0], image[image.height], result[0]);
  std::vector<uint8_t> padded(width + 2 * radius);
  for (int covered_radius = 0; covered_radius < radius;) {
    const int step = std::min(2 * covered_radius + 1, radius - covered_radius);
    std::swap(result, previous);
    uint8_t* column = padded.data() + step;
    for (int y = 0; y < image.height; ++y) {
      const uint8_t* above = previous.get_clamped_row(y - step);
      const uint8_t* row = previous[y];
      const uint8_t* below = previous.get_clamped_row(y + step);
      for (int x = 0; x < width; ++x) column[x] = select(select(above[x], row[x]), below[x]);
      std::fill_n(column - step, step, column[0]);
      std::fill_n(column + width, step, column[width - 1]);
      uint8_t* out = result[y];
      for (int x = 0; x < width; ++x) out[x] = select(select(column[x - step], column[x]), column[x + step]);
    }
    covered_radius += step;
  }
  return result;
}

}  // namespace

Plane<uint8_t> remove_reflections(Image image, ReflectionCriteria criteria) {
  const int side = std::min(image.width, image.height);
  const size_t count = static_cast<size_t>(image.width) * image.height;
  const uint8_t* pixels = image.data;
  const uint8_t brightest = find_maximum(pixels, count);

  // A closing first removes eyelashes and crypts, so that bright iris is too wide to be mistaken for a
  // reflection.
  const int eyelash_radius = std::lround(kEyelashRadius * side);
  const int reflection_radius = std::lround(criteria.max_radius * side);
  Plane<uint8_t> result =
      apply_morphology(apply_morphology(apply_morphology(image, eyelash_radius, kMax).view(),
                                        eyelash_radius + reflection_radius, kMin)
                           .view(),
                       reflection_radius, kMax);
  Plane<uint8_t> cores(image.width, image.height);
  uint8_t* background = result[0];
  uint8_t* core = cores[0];
  // Fixed-point arithmetic keeps the loop in 16 bits.
  const uint16_t min_brightness = 256 * criteria.min_brightness;
  for (size_t i = 0; i < count; ++i) {
    const uint16_t threshold_offset = static_cast<uint8_t>(brightest - background[i]) * min_brightness;
    core[i] = pixels[i] > static_cast<uint8_t>(background[i] + (threshold_offset >> 8));
  }
  const Plane<uint8_t> halos = apply_morphology(cores.view(), std::lround(kHaloRadius * side), kMax);
  const uint8_t* halo = halos[0];
  for (size_t i = 0; i < count; ++i) {
    const uint8_t background_level = background[i];
    const uint8_t original = pixels[i];
    background[i] = halo[i] ? kMin(background_level, original) : original;
  }
  return result;
}

}  // namespace irisfast::segment
