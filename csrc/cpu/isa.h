// The kernel table of one instruction set (ISA), and the run-time dispatch between the tables.
//
// Each kernel is written once, in cpu/kernels/, using the primitives of cpu/simd/. Each file in cpu/isa/
// compiles the kernels for one ISA and is the only file with that ISA's compiler flags. Kernels must not use
// the standard library, whose inline functions would be shared with code that runs on older CPUs.
#pragma once

#include <cstdint>

#include "common/gabor.h"
#include "common/score.h"
#include "common/warp.h"

namespace irisfast::cpu {

// The maximum number of 32-bit lanes in a vector.
constexpr int kMaxLanes = 16;
// The number of 32-bit values that the Gabor kernel may read and write past the end of a row.
constexpr int kRowPadding = 4 * kMaxLanes;

// One strip, widened to int16, with circular padding on both sides of each row.
struct PaddedStrip {
  // Both point to row 0, column 0.
  const std::int16_t *pixels, *masks;
  int stride;
};

// A probe or its mirror image, or a gallery template.
struct TemplateView {
  const Word* words;
  bool mirrored;
};
enum class TemplateRole : std::uint8_t { kProbe, kGallery };

// Replaces the score of a pair whose bit counts are not uniquely determined by their residues.
constexpr float kUndecided = -1;

// The kernels and block sizes for matching by number-theoretic transform.
struct TransformKernels {
  // The number of templates whose spectra are interleaved.
  int lanes;
  // Gallery spectra are read in multiples of this count.
  int tile_columns;
  // The maximum numbers of probes and gallery templates in one call of `correlate`.
  int block_rows, block_columns;
  std::size_t spectra_bytes, scratch_bytes;

  // Computes the spectra of `count` <= `lanes` templates.
  void (*compute_spectra)(const MatchConfig&, TemplateRole, const TemplateView* views, int count,
                          void* spectra);
  // Sets out[row * block_columns + column] to the minimum score, kNoScore or kUndecided.
  void (*correlate)(const MatchConfig&, const void* probes, int rows, const void* gallery, int columns,
                    void* scratch, float* out);
};

// The kernels that process one row of the RBF warp.
template <class Real>
struct WarpKernels {
  void (*forward)(const RbfWarp<Real>&, std::int64_t row, Real* shift);
  void (*backward)(const RbfWarp<Real>&, std::int64_t row, const WarpGradients<Real>&, Real* scratch);
};

struct KernelTable {
  const char* name;

  // Adds the counts of gallery[c] against probe[c + i], summed over c < columns, to out[i] for each i <
  // shift_count. Each mask starts the given offset in words after its code. The template at
  // `prefetch_address` is prefetched meanwhile.
  void (*count_shifts)(const Word* probe, int probe_mask_offset, const Word* gallery, int gallery_mask_offset,
                       int columns, int shift_count, const Word* prefetch_address, BitCounts* out);
  // The number of shifts that count_shifts processes in one vector.
  int shift_lanes;
  // Writes the simple score of each shift to `scores` and returns the minimum. Counts past the last shift
  // must be zero.
  float (*score_shifts)(const MatchConfig&, const BitCounts* counts, float* scores);

  TransformKernels transform;

  // ORs the two channels of one band into the template `out`. `scratch` must hold 5 * columns + 2 * width + 4
  // * kRowPadding values.
  void (*encode_band)(const FilterBank& bank, int band, const PaddedStrip& strip, std::int32_t* scratch,
                      Word* out);

  WarpKernels<float> warp_float;
  WarpKernels<double> warp_double;
};

extern const KernelTable kAvx512Zen, kAvx512, kAvx2, kNeon, kPortable;

// Returns the table of the fastest supported ISA, unless IRISFAST_ISA or select_isa selected another.
const KernelTable& get_kernels();
void select_isa(const char* name);
// Returns the name of the supported ISA at `index`, fastest first, or null if `index` is past the last.
const char* get_supported_isa(int index);

}  // namespace irisfast::cpu
