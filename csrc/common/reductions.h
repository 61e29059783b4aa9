// The reductions of a block of distances. Each is exact and independent of order, so the merged result does
// not depend on how the job was partitioned into blocks.
#pragma once

#include <cstdint>
#include <cstring>

#include "common/inline.h"

namespace irisfast {

// Bin b counts distances in ((b - 1) / kBinCount, b / kBinCount]. One more bin counts pairs without a
// distance.
constexpr int kBinCount = 16384;
constexpr int kHistogramSize = kBinCount + 2;

IRISFAST_INLINE int compute_bin_index(float distance) {
  if (!(distance <= 1.0F)) return kBinCount + 1;
  const float scaled = distance * kBinCount;
  const int truncated = static_cast<int>(scaled);
  return static_cast<float>(truncated) < scaled ? truncated + 1 : truncated;
}

// The bits of a distance in the high half and a template index in the low half. Non-negative floats are
// ordered like their bit patterns, so the smallest key is the nearest template, with ties going to the lowest
// index.
using NeighbourKey = std::uint64_t;
constexpr NeighbourKey kNoNeighbour = ~NeighbourKey{0};

IRISFAST_INLINE NeighbourKey make_neighbour_key(float distance, std::int64_t index) {
  std::uint32_t bits = 0;
  memcpy(&bits, &distance, sizeof bits);
  return distance <= 1.0F ? NeighbourKey{bits} << 32 | static_cast<NeighbourKey>(index) : kNoNeighbour;
}

// Inserts `key` into a max-heap of the `k` smallest keys. The heap must be initialised with kNoNeighbour.
IRISFAST_INLINE void insert_neighbour(NeighbourKey* heap, int k, NeighbourKey key) {
  if (key >= heap[0]) return;
  int hole = 0;
  for (int child = 1; child < k; child = 2 * hole + 1) {
    if (child + 1 < k && heap[child + 1] > heap[child]) ++child;
    if (heap[child] <= key) break;
    heap[hole] = heap[child];
    hole = child;
  }
  heap[hole] = key;
}

// A pair whose distance is at or below the threshold. The layout matches the NumPy record type that receives
// it.
struct Hit {
  std::uint32_t probe, gallery;
  float distance;
};

// The outputs and options of one block. Rows index probes and columns index gallery templates, relative to
// the block. An output whose pointer is null is not computed.
struct BlockReductions {
  // The offset of the block in the whole job.
  std::int64_t first_probe = 0;
  std::int64_t first_gallery = 0;
  // Whether a set is compared with itself, so that only pairs with probe index < gallery index are included.
  bool triangle = false;
  // Identity labels, negative where unknown. Both pointers are set, or both are null.
  const std::int32_t* probe_labels = nullptr;
  const std::int32_t* gallery_labels = nullptr;
  // Whether neighbours and hits exclude genuine pairs.
  bool impostors_only = false;

  float* matrix = nullptr;
  std::int64_t matrix_stride = 0;

  int k = 0;
  NeighbourKey* probe_neighbours = nullptr;    // [rows][k]
  NeighbourKey* gallery_neighbours = nullptr;  // [columns][k]

  std::int64_t* histograms = nullptr;  // [impostor, genuine][kHistogramSize]

  float threshold = 0;
  Hit* hits = nullptr;
  std::int64_t hit_capacity = 0;
  // The total number of hits, which may exceed hit_capacity.
  std::int64_t* hit_count = nullptr;

  // Returns the first column that is included in `row`.
  IRISFAST_INLINE std::int64_t first_column(std::int64_t row) const {
    return triangle ? maximum<std::int64_t>(first_probe + row + 1 - first_gallery, 0) : 0;
  }
  IRISFAST_INLINE bool is_genuine(std::int64_t row, std::int64_t column) const {
    return probe_labels != nullptr && probe_labels[row] >= 0 && probe_labels[row] == gallery_labels[column];
  }
  IRISFAST_INLINE bool is_candidate(std::int64_t row, std::int64_t column) const {
    return column >= first_column(row) && !(impostors_only && is_genuine(row, column));
  }
  IRISFAST_INLINE Hit make_hit(std::int64_t row, std::int64_t column, float distance) const {
    return {static_cast<std::uint32_t>(first_probe + row), static_cast<std::uint32_t>(first_gallery + column),
            distance};
  }
};

}  // namespace irisfast
