// A CPU implementation of csrc/cuda/intrinsics.cuh, written from the fragment layout that it documents.
#pragma once

#include "common/score.h"
#include "cuda_runtime.h"

#define IRISFAST_HAS_WGMMA 1

namespace irisfast::cuda {

template <class... Parameters, class... Arguments>
void enqueue_kernel(void (*kernel)(Parameters...), dim3 grid, int threads, int shared_bytes, cudaStream_t,
                    Arguments... arguments) {
  emulator::run_grid(grid, threads, shared_bytes, [&] { kernel(arguments...); });
}

template <class T>
T* get_shared_memory() {
  return static_cast<T*>(emulator::get_shared_memory());
}

using CountMath = ScalarMath;

inline int dot_quad(int first_taps, int last_taps, unsigned pixels, int sum) {
  for (int i = 0; i < 4; ++i)
    sum += static_cast<std::int16_t>((i < 2 ? first_taps : last_taps) >> 16 * (i % 2)) *
           static_cast<std::uint8_t>(pixels >> 8 * i);
  return sum;
}

struct Fragments {
  uint4 a;
  uint2 b, unused;
};
static_assert(sizeof(Fragments) == emulator::kSlotBytes);

inline const Fragments* exchange_fragments(const uint4& a, const uint2& b) {
  const Fragments lane_fragments{a, b, {}};
  return reinterpret_cast<const Fragments*>(
      emulator::exchange_in_warp(&lane_fragments, sizeof lane_fragments));
}

// Joins words t and t + 4 of a row or column into one 64-bit word.
inline std::uint64_t join_words(unsigned low, unsigned high) { return std::uint64_t{high} << 32 | low; }

// Adds 8 columns of product(row words, column words) to this lane's c fragment.
template <class Column, class Product>
void accumulate(int* c, const Fragments* lanes, Column column, Product product) {
  const unsigned g = threadIdx.x % 32 / 4;
  const unsigned first_column = 2 * (threadIdx.x % 4);
  for (unsigned t = 0; t < 4; ++t) {
    const uint4& a = lanes[4 * g + t].a;
    for (unsigned j = 0; j < 2; ++j) {
      c[j] += product(join_words(a.x, a.z), column(first_column + j, t));
      c[2 + j] += product(join_words(a.y, a.w), column(first_column + j, t));
    }
  }
}

template <class Product>
void mma(int* c, const uint4& a, const uint2& b, Product product) {
  const Fragments* lanes = exchange_fragments(a, b);
  accumulate(
      c, lanes,
      [&](unsigned j, unsigned t) { return join_words(lanes[4 * j + t].b.x, lanes[4 * j + t].b.y); },
      product);
}

inline constexpr auto kAndPopcount = [](std::uint64_t a, std::uint64_t b) {
  return __builtin_popcountll(a & b);
};

inline void mma_bits(int* c, const uint4& a, const uint2& b) { mma(c, a, b, kAndPopcount); }

inline void mma_bytes(int* c, const uint4& a, const uint2& b) {
  mma(c, a, b, [](std::uint64_t x, std::uint64_t y) {
    int sum = 0;
    for (int shift = 0; shift < 64; shift += 8)
      sum += static_cast<std::int8_t>(x >> shift) * static_cast<std::int8_t>(y >> shift);
    return sum;
  });
}

struct SharedOperand {
  const uint4* start;
  int half;

  SharedOperand(const uint4* start, int half) : start(start), half(half) {}
  SharedOperand operator+(int columns) const { return {start + columns, half}; }
};

inline void fence_shared_memory_for_wgmma() {}
inline void wgmma_begin(uint4&, uint4&, uint4&) {}

// IRISFAST_EMULATED_FAULT makes one count wrong, which the self-check must notice.
inline void wgmma_finish(int (&first)[64], int (&)[64]) {
  static const auto fault = static_cast<int>(emulator::get_environment_integer("IRISFAST_EMULATED_FAULT", 0));
  first[5] -= fault;
}

inline void wgmma_bits(int (&c)[64], const uint4& a, SharedOperand b) {
  const Fragments* lanes = exchange_fragments(a, {});
  for (int group = 0; group < 16; ++group) {
    const auto* words = reinterpret_cast<const unsigned*>(b.start + 8 * group);
    accumulate(
        c + 4 * group, lanes,
        [&](unsigned j, unsigned t) { return join_words(words[4 * j + t], words[4 * (b.half + j) + t]); },
        kAndPopcount);
  }
}

}  // namespace irisfast::cuda
