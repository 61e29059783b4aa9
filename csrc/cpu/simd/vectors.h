// Vector types of IRISFAST_VECTOR_BYTES bytes, in the namespace of one instruction set. The compiler provides
// their arithmetic, logic and comparisons. Each instruction set's header adds these primitives:
//
//   mul_high(a, b)                (a * b) >> 16 of int16 lanes
//   mul_rounded(a, b)             (a * b + 2^14) >> 15 of int16 lanes
//   accumulate_dot(sum, a, b)     adds the products of adjacent int16 lanes to a DotAccumulator, modulo 2^32
//   accumulate_popcount(sum, x)   adds each word's set bits to a PopcountAccumulator, which holds at most
//                                 kMaxPopcountSteps such additions
//   finish_sum(sum)               converts a DotAccumulator to I32, or a PopcountAccumulator to U64
//   interleave_low_halves(a, b)   interleaves the low halves of the 32-bit lanes of a and b
//   interleave_high_halves(a, b)  interleaves their high halves
//   square_root(x)                the correctly rounded square root
#pragma once

#include <cstdint>

#include "common/inline.h"

namespace irisfast::cpu::IRISFAST_ISA {

constexpr int kVectorBytes = IRISFAST_VECTOR_BYTES;
constexpr int kLanes = kVectorBytes / 4;  // 32-bit lanes
constexpr int kWordLanes = kVectorBytes / 8;

// kUseWinograd is set if the core has more vector adders than multipliers, so that replacing products by sums
// is faster.
#ifdef IRISFAST_SPARE_ADDERS
constexpr bool kUseWinograd = true;
#else
constexpr bool kUseWinograd = false;
#endif

using U8 [[gnu::vector_size(kVectorBytes)]] = std::uint8_t;
using I16 [[gnu::vector_size(kVectorBytes), gnu::may_alias]] = std::int16_t;
using U16 [[gnu::vector_size(kVectorBytes)]] = std::uint16_t;
using I32 [[gnu::vector_size(kVectorBytes), gnu::may_alias]] = std::int32_t;
using U32 [[gnu::vector_size(kVectorBytes)]] = std::uint32_t;
using U64 [[gnu::vector_size(kVectorBytes)]] = std::uint64_t;
using F32 [[gnu::vector_size(kVectorBytes)]] = float;

// Calls body(i) or body(i, j) in a fully unrolled loop, so that arrays indexed by i and j can stay in
// registers.
template <int kCount, class Body>
IRISFAST_INLINE void unroll_loop(Body body) {
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i) body(i);
}
template <int kRows, int kColumns, class Body>
IRISFAST_INLINE void unroll_loop(Body body) {
  unroll_loop<kRows * kColumns>([&](int i) { body(i / kColumns, i % kColumns); });
}

// Reinterprets the bits of `source` as another type.
template <class To, class From>
IRISFAST_INLINE To bit_cast(From source) {
  return __builtin_bit_cast(To, source);
}

template <class Vector>
IRISFAST_INLINE Vector load(const void* source) {
  Vector vector;
  __builtin_memcpy(&vector, source, sizeof vector);
  return vector;
}

template <class Vector>
IRISFAST_INLINE void store(void* destination, Vector vector) {
  __builtin_memcpy(destination, &vector, sizeof vector);
}

// Broadcasts two int16 values to every 32-bit lane. Unlike a 16-bit broadcast, this needs only the load unit.
IRISFAST_INLINE I16 broadcast_pair(const void* pair) {
  return bit_cast<I16>(I32{} + load<std::int32_t>(pair));
}

// Returns the low half of a * b, which is the same for signed and unsigned lanes.
IRISFAST_INLINE I16 mul_low(I16 a, I16 b) { return bit_cast<I16>(bit_cast<U16>(a) * bit_cast<U16>(b)); }

}  // namespace irisfast::cpu::IRISFAST_ISA
