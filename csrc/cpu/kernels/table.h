// Builds the kernel table for the instruction set whose primitives were included before this file.
#pragma once

#include "cpu/isa.h"
#include "cpu/kernels/correlate.h"
#include "cpu/kernels/gabor.h"
#include "cpu/kernels/popcount.h"
#include "cpu/kernels/warp.h"

namespace irisfast::cpu::IRISFAST_ISA {

constexpr KernelTable make_kernel_table(const char* name) {
  return {
      .name = name,
      .count_shifts = count_shifts,
      .shift_lanes = kWordLanes,
      .score_shifts = score_shifts,
      .transform = {kLanes, kTileRuns * kRunLength, kBlockRows, kBlockColumns, sizeof(Spectra),
                    sizeof(CorrelationScratch), compute_spectra, correlate},
      .encode_band = encode_band,
      .warp_float = {warp_forward<float>, warp_backward<float>},
      .warp_double = {warp_forward<double>, warp_backward<double>},
  };
}

}  // namespace irisfast::cpu::IRISFAST_ISA
