// AVX-512 with VNNI and VPOPCNTDQ: Ice Lake, Zen 4 and later. vectors.h describes the primitives.
#pragma once

#include <immintrin.h>

#define IRISFAST_VECTOR_BYTES 64
#include "cpu/simd/vectors.h"

namespace irisfast::cpu::IRISFAST_ISA {

constexpr int kRegisterCount = 32;

IRISFAST_INLINE I16 mul_high(I16 a, I16 b) {
  return bit_cast<I16>(_mm512_mulhi_epi16(bit_cast<__m512i>(a), bit_cast<__m512i>(b)));
}
IRISFAST_INLINE I16 mul_rounded(I16 a, I16 b) {
  return bit_cast<I16>(_mm512_mulhrs_epi16(bit_cast<__m512i>(a), bit_cast<__m512i>(b)));
}

using DotAccumulator = U32;
// With the intrinsic, GCC 12 copies every accumulator to another register and back.
IRISFAST_INLINE DotAccumulator accumulate_dot(DotAccumulator sum, I16 a, I16 b) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
IRISFAST_INLINE I32 finish_sum(DotAccumulator sum) { return bit_cast<I32>(sum); }

IRISFAST_INLINE I16 interleave_halves(I32 a, I32 b, int half) {
  const I32 lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const I32 order = (2 * lane + half) * 0x10001 + (32 << 16);
  return bit_cast<I16>(
      _mm512_permutex2var_epi16(bit_cast<__m512i>(a), bit_cast<__m512i>(order), bit_cast<__m512i>(b)));
}
IRISFAST_INLINE I16 interleave_low_halves(I32 a, I32 b) { return interleave_halves(a, b, 0); }
IRISFAST_INLINE I16 interleave_high_halves(I32 a, I32 b) { return interleave_halves(a, b, 1); }

using PopcountAccumulator = U64;
constexpr int kMaxPopcountSteps = 1 << 16;
IRISFAST_INLINE PopcountAccumulator accumulate_popcount(PopcountAccumulator sum, U64 x) {
  return sum + bit_cast<U64>(_mm512_popcnt_epi64(bit_cast<__m512i>(x)));
}
IRISFAST_INLINE U64 finish_sum(PopcountAccumulator sum) { return sum; }

IRISFAST_INLINE F32 square_root(F32 x) { return _mm512_maskz_sqrt_ps(0xFFFF, x); }

}  // namespace irisfast::cpu::IRISFAST_ISA
