// The forward half of matching by number-theoretic transform, which converts templates to spectra.
//
// The 32-bit lanes of a vector are templates, and the two halves of a lane are two channels. The dot products
// of correlate.h need exactly that layout, so only packed bits are ever transposed.
//
// The 32-bit lanes of a vector are templates, and the two halves of a lane are two channels. That is the
// layout that the dot products of correlate.h need, so only packed bits are ever transposed.
//
// A transform of length 256 is done as 8 x 32. Frequency g + 8m is stored at [g][m].
#pragma once

#include <initializer_list>

#include "cpu/isa.h"
#include "cpu/kernels/modular.h"

namespace irisfast::cpu::IRISFAST_ISA {

constexpr int kGroupCount = 8;
constexpr int kGroupSize = kTransformLength / kGroupCount;
constexpr int kStepCount = 32;  // pairs of channels

// The two signals of a template: m = mask, and t = mask * (2 * code - 1).
enum Signal : std::uint8_t { kMask, kSigned, kSignalCount };

// Montgomery reduction divides by 2^16 and the inverse transform multiplies by 256. Both operands of a
// product are scaled by 16 to compensate.
constexpr int kScale = 16;

using Coefficient = Residue<compute_reduced_bound(0)>;

struct Frequency {
  Coefficient steps[kStepCount];
  // The negated sum of the dot products of each paired step with the next step. See correlate.h.
  I32 correction;
};

// The interleaved spectra of kLanes templates.
struct Spectra {
  Frequency values[kSignalCount][kGroupCount][kGroupSize];
  I32 mask_counts;  // the number of set bits in each mask
};

// Returns whether steps `step` and `step` + 1 share one multiplication.
constexpr bool is_paired(int step) { return kUseWinograd && step % 3 == 0; }

// Returns the template column at index `j` of the transform's input, or -1 for zero padding. The gallery is
// reversed, which turns convolution into correlation. A narrower probe is padded circularly over the range of
// shifts.
inline int get_source_column(const MatchConfig& config, TemplateRole role, int j) {
  const int columns = config.shape.columns;
  if (role == TemplateRole::kGallery)
    return (-j & (kTransformLength - 1)) < columns ? -j & (kTransformLength - 1) : -1;
  return wrap_index(j < columns - config.min_shift ? j : j - kTransformLength, columns);
}

struct TransposedColumns {
  // The first index selects the low or the high half of each word.
  alignas(kVectorBytes) std::uint32_t code[2][kTransformLength][kLanes], mask[2][kTransformLength][kLanes];
};

// Transposes the templates into `out` and returns the number of set bits in each mask.
inline I32 gather_columns(const MatchConfig& config, TemplateRole role, const TemplateView* views, int count,
                          TransposedColumns& out) {
  const CodeShape shape = config.shape;
  int sources[kTransformLength];
  for (int j = 0; j < kTransformLength; ++j) sources[j] = get_source_column(config, role, j);
  if (count < kLanes || shape.columns < kTransformLength) out = {};
  I32 mask_counts{};
  for (int lane = 0; lane < count; ++lane) {
    const TemplateView view = views[lane];
    int mask_count = 0;
    for (int column = 0; column < shape.columns; ++column)
      mask_count += __builtin_popcountll(view.words[shape.columns + column]);
    mask_counts[lane] = mask_count;
    for (int j = 0; j < kTransformLength; ++j) {
      if (sources[j] < 0) continue;
      const MaskedWord cell = load_masked_word(view.words, shape, 0, sources[j], view.mirrored);
      for (int half = 0; half < 2; ++half) {
        out.code[half][j][lane] = static_cast<std::uint32_t>(cell.code >> 32 * half);
        out.mask[half][j][lane] = static_cast<std::uint32_t>(cell.mask >> 32 * half);
      }
    }
  }
  return mask_counts;
}

// Transforms one signal of channels `step` and `step` + 16 in one half of the words.
template <Signal kSignal>
inline void transform_step(const TransposedColumns& columns, int step,
                           Frequency (&out)[kGroupCount][kGroupSize]) {
  const auto* code = columns.code[step / 16];
  const auto* mask = columns.mask[step / 16];
  const int sign_shift = 15 - step % 16;
  Residue<kTwiddledBound> twiddled[kGroupCount][kGroupSize];
  for (int j = 0; j < kGroupSize; ++j) {
    Residue<kScale> in[kGroupCount];
#pragma GCC unroll 8
    for (int i = 0; i < kGroupCount; ++i) {
      const auto broadcast_bit = [&](const std::uint32_t* words) {
        return bit_cast<I16>(load<U16>(words) << sign_shift) >> 15;
      };
      const I16 value =
          kSignal == kMask ? I16{} + kScale : (broadcast_bit(code[j + kGroupSize * i]) & 2 * kScale) - kScale;
      in[i] = {broadcast_bit(mask[j + kGroupSize * i]) & value};
    }
    const auto first = transform<kGroupCount>(in);
#pragma GCC unroll 8
    for (int g = 0; g < kGroupCount; ++g) twiddled[g][j] = first.values[g] * get_root_power(g * j);
  }
  for (int g = 0; g < kGroupCount; ++g) {
    const auto second = transform<kGroupSize>(twiddled[g]);
#pragma GCC unroll 32
    for (int m = 0; m < kGroupSize; ++m)
      out[g][m].steps[step] = reduce_to_bound<Coefficient::kBound>(second.values[m]);
  }
}

inline void set_correction(Frequency& frequency) {
  DotAccumulator sum{};
  for (int step = 0; step < kStepCount; ++step) {
    if (is_paired(step))
      sum = accumulate_dot(sum, frequency.steps[step].lanes, frequency.steps[step + 1].lanes);
  }
  frequency.correction = -finish_sum(sum);
}

inline void compute_spectra(const MatchConfig& config, TemplateRole role, const TemplateView* views,
                            int count, void* memory) {
  auto& spectra = *static_cast<Spectra*>(memory);
  TransposedColumns columns;
  spectra.mask_counts = gather_columns(config, role, views, count, columns);
  for (const Signal signal : {kMask, kSigned}) {
    for (int step = 0; step < kStepCount; ++step) {
      (signal == kMask ? transform_step<kMask> : transform_step<kSigned>)(columns, step,
                                                                          spectra.values[signal]);
    }
    for (int k = 0; kUseWinograd && k < kTransformLength; ++k)
      set_correction(spectra.values[signal][k / kGroupSize][k % kGroupSize]);
  }
}

}  // namespace irisfast::cpu::IRISFAST_ISA
