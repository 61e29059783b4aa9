// Plain C++, which the compiler maps to whatever the baseline CPU has. vectors.h describes the primitives.
#pragma once

#define IRISFAST_VECTOR_BYTES 16
#include "cpu/simd/vectors.h"

namespace irisfast::cpu::IRISFAST_ISA {

constexpr int kRegisterCount = 16;

// These sign-extend the even and the odd int16 lanes to int32.
IRISFAST_INLINE I32 widen_even_lanes(I16 x) { return bit_cast<I32>(bit_cast<U32>(x) << 16) >> 16; }
IRISFAST_INLINE I32 widen_odd_lanes(I16 x) { return bit_cast<I32>(x) >> 16; }

IRISFAST_INLINE I16 interleave_low_halves(I32 a, I32 b) {
  return bit_cast<I16>((bit_cast<U32>(a) & 0xFFFF) | bit_cast<U32>(b) << 16);
}
IRISFAST_INLINE I16 interleave_high_halves(I32 a, I32 b) { return interleave_low_halves(a >> 16, b >> 16); }

IRISFAST_INLINE I16 mul_high(I16 a, I16 b) {
  return interleave_high_halves(widen_even_lanes(a) * widen_even_lanes(b),
                                widen_odd_lanes(a) * widen_odd_lanes(b));
}
IRISFAST_INLINE I16 mul_rounded(I16 a, I16 b) {
  return interleave_low_halves((widen_even_lanes(a) * widen_even_lanes(b) + 0x4000) >> 15,
                               (widen_odd_lanes(a) * widen_odd_lanes(b) + 0x4000) >> 15);
}

using DotAccumulator = U32;
IRISFAST_INLINE DotAccumulator accumulate_dot(DotAccumulator sum, I16 a, I16 b) {
  return sum + bit_cast<U32>(widen_even_lanes(a) * widen_even_lanes(b)) +
         bit_cast<U32>(widen_odd_lanes(a) * widen_odd_lanes(b));
}
IRISFAST_INLINE I32 finish_sum(DotAccumulator sum) { return bit_cast<I32>(sum); }

// Each byte accumulates its own count, which is computed by adding bit fields of increasing width.
using PopcountAccumulator = U8;
constexpr int kMaxPopcountSteps = 31;
IRISFAST_INLINE PopcountAccumulator accumulate_popcount(PopcountAccumulator sum, U64 x) {
  x -= x >> 1 & 0x5555'5555'5555'5555;
  x = (x & 0x3333'3333'3333'3333) + (x >> 2 & 0x3333'3333'3333'3333);
  return sum + (bit_cast<U8>(x + (x >> 4)) & 15);
}
IRISFAST_INLINE U64 finish_sum(PopcountAccumulator sum) {
  const U16 pairs = (bit_cast<U16>(sum) & 0xFF) + (bit_cast<U16>(sum) >> 8);
  const U64 halves = bit_cast<U64>(pairs) + (bit_cast<U64>(pairs) >> 32);
  return (halves + (halves >> 16)) & 0xFFFF;
}

IRISFAST_INLINE F32 square_root(F32 x) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

}  // namespace irisfast::cpu::IRISFAST_ISA
