// Computes the minimum score of many pairs from their spectra, by int16 dot products (vpdpwssd, vpmaddwd,
// smlal).
//
// Both counts are circular correlations, summed over channels: n(s) = sum of ma * mb, and with dot(s) = sum
// of ta * tb, d(s) = (n - dot) / 2. Modulo p, each frequency of a correlation is one dot product over the 64
// channels, so all 256 shifts cost as much as one shift does directly, and over many pairs a frequency is a
// small matrix product. The results stay in int16 lanes, one pair per lane, through a pruned inverse
// transform that computes only the requested shifts. Frequencies are processed in groups of 32, so that a
// group's products stay in the L2 cache.
//
// On a core with more adders than multipliers, two steps share one multiplication (Winograd, 1968):
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1.
// The last two terms depend on one template each. Partial sums may then wrap, but the final sum is exact.
//
// The counts are recovered from their residues:
//   n lies in [max(0, |ma| + |mb| - bits), min(|ma|, |mb|)], which spans at most bits / 2 < p.
//   d lies in [0, n], so it equals its residue r unless r + p <= n. Such a pair is marked kUndecided.
#pragma once

#include "cpu/kernels/scores.h"
#include "cpu/kernels/spectra.h"

namespace irisfast::cpu::IRISFAST_ISA {

constexpr int kMaxBits = 64 * kTransformLength;
static_assert(kMaxBits / 2 < kPrime);

// A run is one probe against 2 * kLanes gallery templates, held in one vector. Lane 2i + h holds template h *
// kLanes + i.
constexpr int kRunLength = 2 * kLanes;
// The accumulators of a tile occupy half of the registers.
constexpr int kTileRows = 4;
constexpr int kTileRuns = kRegisterCount / 16;
constexpr int kBlockRows = 32;
constexpr int kBlockRuns = 64 / kRunLength;
constexpr int kBlockColumns = kBlockRuns * kRunLength;

constexpr std::int64_t kSumBound = std::int64_t{2 * kStepCount} * Coefficient::kBound * Coefficient::kBound;
static_assert(kSumBound <= INT32_MAX);

// Returns sum / 2^16 mod p. The high half is reduced first, because it could overflow the subtraction.
IRISFAST_INLINE auto narrow_sums(I32 first, I32 second) {
  const Residue<(kSumBound >> 16) + 1> high{interleave_high_halves(first, second)};
  const I16 multiple =
      mul_low(interleave_low_halves(first, second), broadcast_pair(&kModularConstants.prime_inverse));
  return reduce(high) - Residue<kPrime / 2 + 1>{mul_high(multiple, broadcast_pair(&kModularConstants.prime))};
}
using Product = decltype(narrow_sums(I32{}, I32{}));

// `window` holds the shifts -16 to 15. `full_range` holds all shifts, with shift 32i + j - 16 at [i][j].
constexpr int kWindowStart = -kGroupSize / 2;
using Term = Residue<kTwiddledBound>;
using Sum = Residue<4 * kTwiddledBound>;

struct CorrelationScratch {
  // The odd row length avoids cache-set conflicts.
  Product products[kBlockRows * kBlockRuns][kGroupSize + 1];
  Sum window[kSignalCount][kBlockRows * kBlockRuns][kGroupSize];
  Term full_range[kSignalCount][kGroupCount][kBlockRows * kBlockRuns][kGroupSize];
};

// Multiplies one frequency of kTileRows probes, starting at `lane`, with kTileRuns runs.
IRISFAST_INLINE void multiply_tile(const Frequency& probes, int lane, const Frequency* const* gallery,
                                   Product (*out)[kGroupSize + 1], int m) {
  constexpr int kColumns = 2 * kTileRuns;
  const auto load_probe = [&](int step, int row) {
    return broadcast_pair(reinterpret_cast<const std::int32_t*>(&probes.steps[step]) + lane + row);
  };
  DotAccumulator sums[kTileRows][kColumns];
  unroll_loop<kTileRows, kColumns>([&](int row, int c) {
    sums[row][c] = DotAccumulator{};
    if constexpr (kUseWinograd) {
      sums[row][c] = bit_cast<DotAccumulator>(bit_cast<U32>(gallery[c]->correction) +
                                              bit_cast<U32>(load_probe(kStepCount, row)));
    }
  });
  const auto add_single_step = [&](int step) {
    unroll_loop<kTileRows, kColumns>([&](int row, int c) {
      sums[row][c] = accumulate_dot(sums[row][c], load_probe(step, row), gallery[c]->steps[step].lanes);
    });
  };
  const auto add_paired_steps = [&](int step) {
    unroll_loop<kTileRows, kColumns>([&](int row, int c) {
      sums[row][c] = accumulate_dot(sums[row][c], load_probe(step, row) + gallery[c]->steps[step + 1].lanes,
                                    load_probe(step + 1, row) + gallery[c]->steps[step].lanes);
    });
  };
  if constexpr (kUseWinograd) {
#pragma GCC unroll 1
    for (int step = 0; step < kStepCount - 2; step += 3) {
      add_paired_steps(step);
      add_single_step(step + 2);
    }
    add_paired_steps(kStepCount - 2);
  } else {
#pragma GCC unroll 2
    for (int step = 0; step < kStepCount; ++step) add_single_step(step);
  }
  unroll_loop<kTileRows, kTileRuns>([&](int row, int run) {
    out[row * kBlockRuns + run][m] =
        narrow_sums(finish_sum(sums[row][2 * run]), finish_sum(sums[row][2 * run + 1]));
  });
}

// Spectra stream from the L3 cache or from memory, so each tile prefetches a part of the next frequency.
template <int kParts>
IRISFAST_INLINE void prefetch_next(const Frequency* frequency, int part) {
  constexpr int kCacheLineBytes = 64;
  constexpr int kLineCount = ceil_div<int>(sizeof(Frequency), kCacheLineBytes * kParts);
  const char* first = reinterpret_cast<const char*>(frequency + 1) + part * kLineCount * kCacheLineBytes;
  for (int line = 0; line < kLineCount; ++line) __builtin_prefetch(first + line * kCacheLineBytes, 0, 3);
}

inline void multiply_group(const Spectra* probes, int rows, const Spectra* gallery, int runs, Signal signal,
                           int g, CorrelationScratch& scratch) {
  constexpr int kRowTiles = kLanes / kTileRows;
  for (int m = 0; m < kGroupSize; ++m) {
    for (int run = 0; run < runs; run += kTileRuns) {
      const Frequency* columns[2 * kTileRuns];
      for (int c = 0; c < 2 * kTileRuns; ++c) columns[c] = &gallery[2 * run + c].values[signal][g][m];
      for (int row = 0; row < rows; row += kTileRows) {
        const Frequency& tile = probes[row / kLanes].values[signal][g][m];
        if (run == 0) prefetch_next<kRowTiles>(&tile, row / kTileRows % kRowTiles);
        for (const Frequency* column : columns)
          prefetch_next<kBlockRows / kTileRows>(column, row / kTileRows);
        multiply_tile(tile, row % kLanes, columns, scratch.products + row * kBlockRuns + run, m);
      }
    }
  }
}

// Inverse-transforms group `g` of one run, and calls consume(j, term) with its term of each shift in the
// window.
template <class Consume>
IRISFAST_INLINE void invert_group(const Product* products, int g, Consume consume) {
  const auto values = transform<kGroupSize>(products);
#pragma GCC unroll 32
  for (int j = 0; j < kGroupSize; ++j) {
    const int shift = kWindowStart + j;
    consume(j, Term(values.values[shift & (kGroupSize - 1)] * get_root_power(g * shift)));
  }
}

// A Sum holds four terms, or one reduced term and three more. This is the only bound that the types do not
// check.
inline void add_to_window(const Product* products, int g, Sum* sums) {
  static_assert(compute_reduced_bound(Sum::kBound) + 3 * Term::kBound <= Sum::kBound);
  if (g == 0) {
    invert_group(products, g, [&](int j, Term term) { sums[j] = term; });
    return;
  }
  if (g == 4 || g == 7) {
    for (int j = 0; j < kGroupSize; ++j) sums[j] = reduce(sums[j]);
  }
  invert_group(products, g, [&](int j, Term term) { sums[j].lanes += term.lanes; });
}

// Tracks the minimum score of each pair in a run.
template <bool kNormalized>
class MinScoreTracker {
 public:
  MinScoreTracker(const MatchConfig& config, int probe_mask_count, const Spectra* gallery) : config_(config) {
    const I16 lower_bound = interleave_low_halves(gallery[0].mask_counts, gallery[1].mask_counts) +
                            static_cast<std::int16_t>(probe_mask_count - config.shape.size());
    lower_bound_ = {lower_bound > 0 ? lower_bound : I16{}};
  }

  template <int kMaskBound, int kSignedBound>
  IRISFAST_INLINE void update(Residue<kMaskBound> masks, Residue<kSignedBound> signs) {
    const Residue<kMaxBits> n{(lower_bound_ + canonicalize(reduce(masks) - lower_bound_)).lanes};
    const I16 d = canonicalize((n - reduce(signs)) * kModularConstants.half).lanes;
    max_agreeing_ = n.lanes - d > max_agreeing_ ? n.lanes - d : max_agreeing_;
    for (int half = 0; half < 2; ++half) {
      const auto widen = [half](I16 x) {
        return __builtin_convertvector(bit_cast<I32>(x) >> 16 * half & 0xFFFF, F32);
      };
      const F32 score = compute_simple_score<kNormalized, VectorMath>(widen(d), widen(n.lanes), config_);
      min_scores_[half] = score < min_scores_[half] ? score : min_scores_[half];
    }
  }

  void store_scores(float* out) const {
    for (int half = 0; half < 2; ++half) {
      const I32 undecided = bit_cast<I32>(max_agreeing_ >= kPrime) >> 16 * half & 1;
      store(out + half * kLanes, undecided != 0 ? F32{} + kUndecided : min_scores_[half]);
    }
  }

 private:
  MatchConfig config_;
  Residue<kMaxBits> lower_bound_{};
  I16 max_agreeing_{};  // the largest n - d
  F32 min_scores_[2] = {F32{} + kNoScore, F32{} + kNoScore};
};

inline bool fits_window(const MatchConfig& config) {
  return config.min_shift >= kWindowStart && config.max_shift < kWindowStart + kGroupSize;
}

template <bool kNormalized>
void score_run(const MatchConfig& config, int probe_mask_count, const Spectra* gallery,
               const CorrelationScratch& scratch, int slot, float* out) {
  MinScoreTracker<kNormalized> tracker(config, probe_mask_count, gallery);
  if (fits_window(config)) {
    for (int j = config.min_shift - kWindowStart; j <= config.max_shift - kWindowStart; ++j) {
      tracker.update(scratch.window[kMask][slot][j], scratch.window[kSigned][slot][j]);
    }
  } else {
    constexpr int kStride = sizeof scratch.full_range[0][0] / sizeof(Term);
    for (int j = 0; j < kGroupSize; ++j) {
      const auto masks = transform<kGroupCount, kStride>(&scratch.full_range[kMask][0][slot][j]);
      const auto signs = transform<kGroupCount, kStride>(&scratch.full_range[kSigned][0][slot][j]);
#pragma GCC unroll 8
      for (int i = 0; i < kGroupCount; ++i) {
        const int shift_index =
            (kGroupSize * i + kWindowStart + j - config.min_shift) & (kTransformLength - 1);
        if (shift_index < config.shift_count()) tracker.update(masks.values[i], signs.values[i]);
      }
    }
  }
  tracker.store_scores(out);
}

inline void correlate(const MatchConfig& config, const void* probe_spectra, int rows,
                      const void* gallery_spectra, int columns, void* memory, float* out) {
  const auto* probes = static_cast<const Spectra*>(probe_spectra);
  const auto* gallery = static_cast<const Spectra*>(gallery_spectra);
  auto& scratch = *static_cast<CorrelationScratch*>(memory);
  const int runs = ceil_div(columns, kRunLength);
  const auto for_each_run = [&](auto visit) {
    for (int row = 0; row < rows; ++row) {
      for (int run = 0; run < runs; ++run) visit(row, run, row * kBlockRuns + run);
    }
  };
  for (const Signal signal : {kMask, kSigned}) {
    for (int g = 0; g < kGroupCount; ++g) {
      multiply_group(probes, rows, gallery, runs, signal, g, scratch);
      for_each_run([&](int, int, int slot) {
        if (fits_window(config))
          return add_to_window(scratch.products[slot], g, scratch.window[signal][slot]);
        invert_group(scratch.products[slot], g,
                     [&](int j, Term term) { scratch.full_range[signal][g][slot][j] = term; });
      });
    }
  }
  const auto score = config.score == Score::kNormalized ? score_run<true> : score_run<false>;
  for_each_run([&](int row, int run, int slot) {
    score(config, probes[row / kLanes].mask_counts[row % kLanes], gallery + 2 * run, scratch, slot,
          out + slot * kRunLength);
  });
}

}  // namespace irisfast::cpu::IRISFAST_ISA
