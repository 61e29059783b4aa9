// Computes the Sobel gradients of a polar strip, whose columns wrap around. Every loop is a branch-free pass
// over one padded row of small integers, so the compiler vectorises it.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/quality.h"

namespace irisfast::quality {
namespace {

constexpr int kSobelGain = 8;                     // the response to a slope of one grey level per pixel
constexpr int kMinEdgeStrength = 6 * kSobelGain;  // the minimum |gx| + |gy| of an edge

// A row with one element of circular padding at each end.
class WrappedRow {
 public:
  explicit WrappedRow(int width) : values_(static_cast<std::size_t>(width) + 2) {}
  std::int16_t* data() { return values_.data() + 1; }
  void fill_borders() {
    values_.front() = values_[values_.size() - 2];
    values_.back() = values_[1];
  }

 private:
  std::vector<std::int16_t> values_;
};

struct GradientRow {
  explicit GradientRow(int width) : gx(width), gy(width), strength(width), usable(width) {}
  WrappedRow gx, gy;  // absolute values
  WrappedRow strength, usable;
};

class SobelFilter {
 public:
  explicit SobelFilter(const MaskedImage& strip)
      : strip_(strip), smoothed_(strip.width), difference_(strip.width), column_usable_(strip.width) {}

  // Computes the gradients of row `y`. The first and last rows are replicated beyond the border.
  void compute_row(int y, GradientRow& out) {
    const int width = strip_.width;
    const auto get_row_offset = [&](int row_index) {
      return std::ptrdiff_t{std::clamp(row_index, 0, strip_.height - 1)} * width;
    };
    const std::ptrdiff_t above = get_row_offset(y - 1);
    const std::ptrdiff_t centre = get_row_offset(y);
    const std::ptrdiff_t below = get_row_offset(y + 1);
    const std::uint8_t* pixels = strip_.pixels;
    const std::uint8_t* mask = strip_.mask;
    std::int16_t* sum = smoothed_.data();
    std::int16_t* difference = difference_.data();
    std::int16_t* column_usable = column_usable_.data();
    for (int x = 0; x < width; ++x) {
      sum[x] = static_cast<std::int16_t>(pixels[above + x] + 2 * pixels[centre + x] + pixels[below + x]);
      difference[x] = static_cast<std::int16_t>(pixels[below + x] - pixels[above + x]);
    }
    for (int x = 0; x < width; ++x) {
      column_usable[x] =
          static_cast<std::int16_t>(std::min({mask[above + x], mask[centre + x], mask[below + x]}) != 0);
    }
    for (WrappedRow* vertical : {&smoothed_, &difference_, &column_usable_}) vertical->fill_borders();

    std::int16_t* gx = out.gx.data();
    std::int16_t* gy = out.gy.data();
    std::int16_t* strength = out.strength.data();
    std::int16_t* usable = out.usable.data();
    for (int x = 0; x < width; ++x) gx[x] = abs_int16(sum[x + 1] - sum[x - 1]);
    for (int x = 0; x < width; ++x)
      gy[x] = abs_int16(difference[x - 1] + 2 * difference[x] + difference[x + 1]);
    for (int x = 0; x < width; ++x) strength[x] = static_cast<std::int16_t>(gx[x] + gy[x]);
    for (int x = 0; x < width; ++x)
      usable[x] = static_cast<std::int16_t>(column_usable[x - 1] & column_usable[x] & column_usable[x + 1]);
    out.strength.fill_borders();
  }

 private:
  static std::int16_t abs_int16(int value) {
    return std::max(static_cast<std::int16_t>(value), static_cast<std::int16_t>(-value));
  }

  MaskedImage strip_;
  WrappedRow smoothed_, difference_, column_usable_;
};

// Gradient magnitudes are rounded to sixteenths, so that their sum is exact in any order.
constexpr int kMagnitudeScale = 16;

std::int64_t sum_magnitudes(GradientRow& row, int width) {
  const std::int16_t* gx = row.gx.data();
  const std::int16_t* gy = row.gy.data();
  const std::int16_t* usable = row.usable.data();
  std::int64_t sum = 0;
  for (int x = 0; x < width; ++x) {
    const float magnitude = std::sqrt(static_cast<float>((gx[x] * gx[x] + gy[x] * gy[x]) & -usable[x]));
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative, and lround does not vectorise
    sum += static_cast<std::uint32_t>(static_cast<int>(magnitude * kMagnitudeScale + 0.5f));
  }
  return sum;
}

// Counts the pixels that reach kMinEdgeStrength and survive non-maximum suppression along the axis of the
// larger gradient component.
int count_edges(GradientRow& above, GradientRow& row, GradientRow& below, int width) {
  const std::int16_t* gx = row.gx.data();
  const std::int16_t* gy = row.gy.data();
  const std::int16_t* usable = row.usable.data();
  const std::int16_t* strength_above = above.strength.data();
  const std::int16_t* strength = row.strength.data();
  const std::int16_t* strength_below = below.strength.data();
  int edge_count = 0;
  for (int x = 0; x < width; ++x) {
    const std::int16_t left = strength[x - 1];
    const std::int16_t right = strength[x + 1];
    const std::int16_t upper = strength_above[x];
    const std::int16_t lower = strength_below[x];
    const std::int16_t before = gx[x] >= gy[x] ? left : upper;
    const std::int16_t after = gx[x] >= gy[x] ? right : lower;
    edge_count +=
        usable[x] & (strength[x] >= kMinEdgeStrength) & (strength[x] > before) & (strength[x] >= after);
  }
  return edge_count;
}

}  // namespace

StripStatistics compute_strip_statistics(const MaskedImage& strip) {
  const int width = strip.width;
  SobelFilter sobel(strip);
  GradientRow above(width);
  GradientRow row(width);
  GradientRow below(width);
  sobel.compute_row(-1, row);
  sobel.compute_row(0, below);
  double usable = 0;
  double magnitude = 0;
  double edge_count = 0;
  for (int y = 0; y < strip.height; ++y) {
    std::swap(above, row);
    std::swap(row, below);
    sobel.compute_row(y + 1, below);
    usable += std::reduce(row.usable.data(), row.usable.data() + width, 0);
    magnitude += static_cast<double>(sum_magnitudes(row, width));
    edge_count += count_edges(above, row, below, width);
  }
  if (usable == 0)
    return {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::quiet_NaN()};
  return {magnitude / (kMagnitudeScale * kSobelGain * usable), edge_count / usable};
}

}  // namespace irisfast::quality
