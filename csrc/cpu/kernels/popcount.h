// Counts the differing and compared bits of one pair at every shift, by population count (vpopcntq, vpshufb,
// cnt).
//
// The lanes of a vector are consecutive shifts: one load from the circularly padded probe is combined with
// one broadcast gallery word. No horizontal sum or transpose is needed, so a single pair runs as fast as a
// tile of pairs. Columns are visited kWordLanes apart, so each column reuses all but one of the previous
// column's probe vectors: a step takes two loads and two broadcasts for 6 * kVectorCount operations.
#pragma once

#include "cpu/isa.h"

namespace irisfast::cpu::IRISFAST_ISA {

template <int kVectorCount>
IRISFAST_INLINE void count_vectors(const Word* probe, int probe_mask_offset, const Word* gallery,
                                   int gallery_mask_offset, int columns, const Word* prefetch_address,
                                   BitCounts* out) {
  U64 differing[kVectorCount] = {};
  U64 compared[kVectorCount] = {};
  for (int phase = 0; phase < kWordLanes; ++phase) {
    for (int first = phase; first < columns; first += kMaxPopcountSteps * kWordLanes) {
      PopcountAccumulator partial_differing[kVectorCount] = {};
      PopcountAccumulator partial_compared[kVectorCount] = {};
      U64 code[kVectorCount + 1], mask[kVectorCount + 1];
      const auto load_probe = [&](int v, int column) {
        code[v] = load<U64>(probe + column);
        mask[v] = load<U64>(probe + probe_mask_offset + column);
      };
      unroll_loop<kVectorCount - 1>([&](int v) { load_probe(v, first + v * kWordLanes); });
      const int end = minimum(columns, first + kMaxPopcountSteps * kWordLanes);
#pragma GCC unroll 4
      for (int column = first; column < end; column += kWordLanes) {
        load_probe(kVectorCount - 1, column + (kVectorCount - 1) * kWordLanes);
        __builtin_prefetch(prefetch_address, 0, 2);
        prefetch_address += 2;
        unroll_loop<kVectorCount>([&](int v) {
          const U64 joint_mask = mask[v] & gallery[gallery_mask_offset + column];
          partial_compared[v] = accumulate_popcount(partial_compared[v], joint_mask);
          partial_differing[v] =
              accumulate_popcount(partial_differing[v], (code[v] ^ gallery[column]) & joint_mask);
        });
        unroll_loop<kVectorCount - 1>([&](int v) {
          code[v] = code[v + 1];
          mask[v] = mask[v + 1];
        });
      }
      unroll_loop<kVectorCount>([&](int v) {
        differing[v] += finish_sum(partial_differing[v]);
        compared[v] += finish_sum(partial_compared[v]);
      });
    }
  }
  unroll_loop<kVectorCount>([&](int v) {
    BitCounts* counts = out + v * kWordLanes;
    store(counts, load<U64>(counts) + (differing[v] | compared[v] << 32));
  });
}

inline void count_shifts(const Word* probe, int probe_mask_offset, const Word* gallery,
                         int gallery_mask_offset, int columns, int shift_count, const Word* prefetch_address,
                         BitCounts* out) {
  constexpr int kVectorCount = kRegisterCount / 8;
  int first_shift = 0;
  for (; shift_count - first_shift > (kVectorCount - 1) * kWordLanes;
       first_shift += kVectorCount * kWordLanes) {
    count_vectors<kVectorCount>(probe + first_shift, probe_mask_offset, gallery, gallery_mask_offset, columns,
                                prefetch_address, out + first_shift);
  }
  for (; first_shift < shift_count; first_shift += kWordLanes) {
    count_vectors<1>(probe + first_shift, probe_mask_offset, gallery, gallery_mask_offset, columns,
                     prefetch_address, out + first_shift);
  }
}

}  // namespace irisfast::cpu::IRISFAST_ISA
