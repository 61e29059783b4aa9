#include "cpu/segment/occlusion.h"

namespace irisfast::segment {
namespace {

constexpr int kScaleX = kFineWidth / kCoarseWidth;
constexpr int kScaleY = kFineHeight / kCoarseHeight;

// The thresholds are in standard deviations of the shading model, and in fractions of the iris level above
// black.
constexpr float kReflectionDeviations = 5.0f;
constexpr float kReflectionContrast = 0.7f;
constexpr float kSaturationLevel = 250.0f;
constexpr float kEyelashDeviations = 2.5f;
constexpr float kEyelashContrast = 0.3f;
// A cell with this contrast is dark regardless of the standard deviation, which dense eyelashes inflate.
constexpr float kStrongEyelashContrast = 0.45f;
constexpr float kBlackContrast = 0.9f;  // darker than any crypt

constexpr int kEyelashSweepCount = 3;
constexpr int kMaxEyelashSlope = 4;       // columns per row
constexpr int kReflectionHaloRadius = 2;  // cells

// The flags of a cell.
constexpr uint8_t kOccluded = 1;
constexpr uint8_t kDark = 2;
constexpr uint8_t kReflection = 4;

Plane<uint8_t> classify_cells(const Strip& fine, const Eyelids& eyelids, float black_level) {
  Plane<uint8_t> flags(kFineWidth, kFineHeight);
  std::array<float, kFineWidth> open_rows, expected;
  for (int column = 0; column < kFineWidth; ++column) {
    const float position = (column + 0.5f) / kScaleX - 0.5f + kCoarseWidth;
    const int before = static_cast<int>(position);
    open_rows[column] =
        kFineHeight * std::lerp(eyelids.open_fraction[before % kCoarseWidth],
                                eyelids.open_fraction[(before + 1) % kCoarseWidth], position - before);
  }
  for (int row = 0; row < kFineHeight; ++row) {
    const float* shading = eyelids.shading.expected[row / kScaleY];
    for (int column = 0; column < kCoarseWidth; ++column)
      std::fill_n(&expected[column * kScaleX], kScaleX, shading[column]);
    const float deviation = eyelids.shading.deviation[row / kScaleY];
    const float* levels = fine.levels[row];
    const uint8_t* valid = fine.valid[row];
    uint8_t* out = flags[row];
    for (int column = 0; column < kFineWidth; ++column) {
      const float excess = levels[column] - expected[column];
      const float contrast = expected[column] - black_level;
      const bool reflection =
          ((excess > kReflectionDeviations * deviation) & (excess > kReflectionContrast * contrast)) |
          (levels[column] > kSaturationLevel);
      const bool dark =
          ((-excess > kEyelashDeviations * deviation) & (-excess > kEyelashContrast * contrast)) |
          (-excess > kStrongEyelashContrast * contrast);
      const bool occluded =
          (row + 0.5f > open_rows[column]) | (valid[column] == 0) |
          ((-excess > kEyelashDeviations * deviation) & (-excess > kBlackContrast * contrast));
      out[column] = occluded * kOccluded + dark * kDark + reflection * kReflection;
    }
  }
  return flags;
}

// Returns a row in which `bit` is set within kRadius columns of every cell of `row` that has it.
template <int kRadius>
std::array<uint8_t, kFineWidth> dilate_row(const uint8_t* row, uint8_t bit) {
  uint8_t wrapped[2 * kFineWidth];
  std::copy_n(row + kFineWidth - kRadius, kRadius, wrapped);
  std::copy_n(row, kFineWidth, wrapped + kRadius);
  std::copy_n(row, kRadius, wrapped + kRadius + kFineWidth);
  std::array<uint8_t, kFineWidth> result;
  for (int column = 0; column < kFineWidth; ++column) {
    uint8_t any = 0;
    for (int shift = 0; shift <= 2 * kRadius; ++shift) any |= wrapped[column + shift];
    result[column] = any & bit;
  }
  return result;
}

// Crypts can be as dark as eyelashes, but only eyelashes are connected to an eyelid. Alternating inward and
// outward sweeps mark the dark cells that are connected to occluded cells.
void propagate_eyelashes(Plane<uint8_t>& flags) {
  for (int sweep = 0; sweep < kEyelashSweepCount; ++sweep) {
    const int direction = sweep % 2 == 0 ? -1 : 1;
    for (int step = 1; step < kFineHeight; ++step) {
      const int row = direction > 0 ? step : kFineHeight - 1 - step;
      const auto connected = dilate_row<kMaxEyelashSlope>(flags[row - direction], kOccluded);
      uint8_t* cells = flags[row];
      for (int column = 0; column < kFineWidth; ++column)
        cells[column] |= connected[column] & (cells[column] & kDark ? kOccluded : 0);
    }
  }
}

}  // namespace

Strip downsample_strip(const Strip& fine) {
  Strip coarse{{kCoarseWidth, kCoarseHeight}, {kCoarseWidth, kCoarseHeight, 1}};
  for (int row = 0; row < kFineHeight; ++row) {
    float* levels = coarse.levels[row / kScaleY];
    uint8_t* valid = coarse.valid[row / kScaleY];
    const float* fine_levels = fine.levels[row];
    const uint8_t* fine_seen = fine.valid[row];
    for (int column = 0; column < kCoarseWidth; ++column)
      for (int part = 0; part < kScaleX; ++part)
        levels[column] += fine_levels[column * kScaleX + part] / (kScaleX * kScaleY);
    for (int column = 0; column < kCoarseWidth; ++column) valid[column] &= fine_seen[column * kScaleX];
  }
  return coarse;
}

Plane<uint8_t> compute_usable_mask(const Strip& fine, const Eyelids& eyelids, float black_level) {
  Plane<uint8_t> flags = classify_cells(fine, eyelids, black_level);
  propagate_eyelashes(flags);
  Plane<uint8_t> usable(kFineWidth, kFineHeight);
  for (int row = 0; row < kFineHeight; ++row) {
    uint8_t nearby[kFineWidth] = {};
    for (int other = row - kReflectionHaloRadius; other <= row + kReflectionHaloRadius; ++other) {
      const uint8_t* cells = flags.get_clamped_row(other);
      for (int column = 0; column < kFineWidth; ++column) nearby[column] |= cells[column];
    }
    const auto near_reflection = dilate_row<kReflectionHaloRadius>(nearby, kReflection);
    const uint8_t* cells = flags[row];
    uint8_t* out = usable[row];
    for (int column = 0; column < kFineWidth; ++column)
      out[column] = !((cells[column] & kOccluded) | near_reflection[column]);
  }
  return usable;
}

}  // namespace irisfast::segment
