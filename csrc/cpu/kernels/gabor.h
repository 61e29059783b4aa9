// Computes Gabor responses by int16 dot products (vpdpwssd, vpmaddwd, smlal).
//
// A 32-bit lane of a row holds two adjacent pixels, and the next lane starts two columns later. One load and
// one broadcast pair of taps therefore advance the responses at every second column, which is the default
// sampling grid, without a shuffle. Odd columns take a second pass, which runs only if the grid contains any.
#pragma once

#include "cpu/isa.h"

namespace irisfast::cpu::IRISFAST_ISA {

// Sets even[i] and odd[i] to the responses of `pairs` at column phase + 2i. The rows of `values` are padded
// as in PaddedStrip.
inline void correlate_band(const FilterBank& bank, const FilterBand& band, const std::int16_t* values,
                           int stride, std::int32_t (TapQuad::*pairs)[2][2], int phase, std::int32_t* even,
                           std::int32_t* odd) {
  constexpr int kVectorCount = 4;
  for (int first = 0; 2 * first + phase < bank.width; first += kVectorCount * kLanes) {
    DotAccumulator sums[2][kVectorCount] = {};
    const TapQuad* quad = bank.quads + band.first_quad;
    for (int row = band.first_row; row < band.first_row + band.rows; ++row) {
      const std::int16_t* window = values + row * stride + 2 * first + phase - band.width / 2;
      for (int q = 0; q < band.quads_per_row(); ++q, ++quad, window += 4) {
#pragma GCC unroll 8
        for (int step = 0; step < 2 * kVectorCount; ++step) {
          const int pair = step / kVectorCount;
          const int v = step % kVectorCount;
          const auto pixels = load<I16>(window + 2 * (pair + v * kLanes));
          sums[0][v] = accumulate_dot(sums[0][v], pixels, broadcast_pair(&(quad->*pairs)[0][pair]));
          sums[1][v] = accumulate_dot(sums[1][v], pixels, broadcast_pair(&(quad->*pairs)[1][pair]));
        }
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectorCount; ++v) {
      store(even + first + v * kLanes, finish_sum(sums[0][v]));
      store(odd + first + v * kLanes, finish_sum(sums[1][v]));
    }
  }
}

// Writes the responses to out[part][code column]. `phase_buffer` is scratch memory for both parts at both
// phases.
inline void compute_responses(const FilterBank& bank, const FilterBand& band, const std::int16_t* values,
                              int stride, std::int32_t (TapQuad::*pairs)[2][2], std::int32_t* phase_buffer,
                              std::int32_t* out) {
  const int columns = bank.shape.columns;
  const int phase_stride = bank.width / 2 + kRowPadding;
  int any_odd = 0;
  for (int column = 0; column < columns; ++column) any_odd |= bank.centres[column] & 1;
  for (int phase = 0; phase <= any_odd; ++phase) {
    correlate_band(bank, band, values, stride, pairs, phase, phase_buffer + phase * phase_stride,
                   phase_buffer + (2 + phase) * phase_stride);
  }
  for (int part = 0; part < 2; ++part) {
    const std::int32_t* source = phase_buffer + 2 * part * phase_stride;
    if (bank.width == 2 * columns) {
      __builtin_memcpy(out + part * columns, source, columns * sizeof *out);
      continue;
    }
    for (int column = 0; column < columns; ++column) {
      out[part * columns + column] =
          source[(bank.centres[column] & 1) * phase_stride + bank.centres[column] / 2];
    }
  }
}

inline void encode_band(const FilterBank& bank, int band_index, const PaddedStrip& strip,
                        std::int32_t* scratch, Word* out) {
  const FilterBand band = bank.bands[band_index];
  const FragileBitRules rules = bank.rules;
  const int columns = bank.shape.columns;
  std::int32_t* responses = scratch;
  std::int32_t* coverage = responses + 2 * columns;
  std::int32_t* stable = coverage + 2 * columns;
  compute_responses(bank, band, strip.pixels, strip.stride, &TapQuad::taps, stable, responses);
  compute_responses(bank, band, strip.masks, strip.stride, &TapQuad::weights, stable, coverage);

  for (int column = 0; column < columns; ++column) stable[column] = 3;
  if (rules.max_amplitude > 0) {
    for (int column = 0; column < columns; ++column) {
      stable[column] =
          static_cast<int>(test_part_stability(rules, band, responses[column], responses[columns + column]));
    }
  }
  for (int part = 0; part < 2; ++part) {
    const std::int32_t* response = responses + part * columns;
    const std::int32_t* covered = coverage + part * columns;
    const std::int32_t min_coverage = band.min_coverage[part];
    std::int64_t sum = 0;
    int count = 0;
    for (int column = 0; column < columns; ++column) {
      const int is_covered = covered[column] >= min_coverage ? 1 : 0;
      sum += __builtin_abs(response[column]) & -is_covered;
      count += is_covered;
    }
    const std::int32_t weak_threshold = compute_weak_threshold(rules, sum, count);
    const int channel = 2 * band_index + part;
    Word* code = out + channel / 64 * columns;
    Word* mask = code + bank.shape.code_word_count();
    for (int column = 0; column < columns; ++column) {
      const int usable = static_cast<int>(covered[column] >= min_coverage) &
                         static_cast<int>(__builtin_abs(response[column]) > weak_threshold) &
                         stable[column] >> part;
      code[column] |= static_cast<Word>(response[column] > 0) << channel % 64;
      mask[column] |= static_cast<Word>(usable) << channel % 64;
    }
  }
}

}  // namespace irisfast::cpu::IRISFAST_ISA
