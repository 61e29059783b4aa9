// A naive baseline for 256 columns and 31 shifts, which relies on the compiler's auto-vectorisation.
#include <algorithm>
#include <cstdint>

extern "C" void compute_min_ratios(const std::uint64_t* probes, const std::uint64_t* gallery,
                                   const std::int64_t* pairs, std::int64_t count, float* out) {
  constexpr int kColumns = 256;
  constexpr int kMaxShift = 15;
  std::uint64_t padded[2][kColumns + 2 * kMaxShift];
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint64_t* probe = probes + pairs[2 * i] * 2 * kColumns;
    const std::uint64_t* reference = gallery + pairs[2 * i + 1] * 2 * kColumns;
    for (int part = 0; part < 2 && (i == 0 || pairs[2 * i] != pairs[2 * i - 2]); ++part, probe += kColumns) {
      std::copy_n(probe + kColumns - kMaxShift, kMaxShift, padded[part]);
      std::copy_n(probe, kColumns, padded[part] + kMaxShift);
      std::copy_n(probe, kMaxShift, padded[part] + kMaxShift + kColumns);
    }
    float min_ratio = 1;
    for (int shift = 0; shift <= 2 * kMaxShift; ++shift) {
      std::uint64_t differing = 0;
      std::uint64_t compared = 0;
      for (int column = 0; column < kColumns; ++column) {
        const std::uint64_t joint_mask = padded[1][column + shift] & reference[kColumns + column];
        compared += __builtin_popcountll(joint_mask);
        differing += __builtin_popcountll((padded[0][column + shift] ^ reference[column]) & joint_mask);
      }
      min_ratio = std::min(min_ratio, static_cast<float>(differing) / static_cast<float>(compared));
    }
    out[i] = min_ratio;
  }
}
