// AVX2: Haswell, Zen and later. vectors.h describes the primitives.
#pragma once

#include <immintrin.h>

#define IRISFAST_VECTOR_BYTES 32
#include "cpu/simd/vectors.h"

namespace irisfast::cpu::IRISFAST_ISA {

constexpr int kRegisterCount = 16;

IRISFAST_INLINE I16 mul_high(I16 a, I16 b) {
  return bit_cast<I16>(_mm256_mulhi_epi16(bit_cast<__m256i>(a), bit_cast<__m256i>(b)));
}
IRISFAST_INLINE I16 mul_rounded(I16 a, I16 b) {
  return bit_cast<I16>(_mm256_mulhrs_epi16(bit_cast<__m256i>(a), bit_cast<__m256i>(b)));
}

using DotAccumulator = U32;
IRISFAST_INLINE DotAccumulator accumulate_dot(DotAccumulator sum, I16 a, I16 b) {
  sum += bit_cast<U32>(_mm256_madd_epi16(bit_cast<__m256i>(a), bit_cast<__m256i>(b)));
  // The empty asm stops the compiler from reassociating an unrolled sum into a tree, which spills registers.
  asm("" : "+x"(sum));
  return sum;
}
IRISFAST_INLINE I32 finish_sum(DotAccumulator sum) { return bit_cast<I32>(sum); }

IRISFAST_INLINE I16 interleave_low_halves(I32 a, I32 b) {
  return bit_cast<I16>(
      _mm256_blend_epi16(bit_cast<__m256i>(a), bit_cast<__m256i>(bit_cast<U32>(b) << 16), 0xAA));
}
IRISFAST_INLINE I16 interleave_high_halves(I32 a, I32 b) {
  return bit_cast<I16>(
      _mm256_blend_epi16(bit_cast<__m256i>(bit_cast<U32>(a) >> 16), bit_cast<__m256i>(b), 0xAA));
}

// Each byte accumulates its own count, which is looked up in a table of nibbles.
using PopcountAccumulator = U8;
constexpr int kMaxPopcountSteps = 31;
IRISFAST_INLINE PopcountAccumulator accumulate_popcount(PopcountAccumulator sum, U64 x) {
  const __m256i table =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
  return sum + bit_cast<U8>(_mm256_shuffle_epi8(table, bit_cast<__m256i>(bit_cast<U8>(x) & 15))) +
         bit_cast<U8>(_mm256_shuffle_epi8(table, bit_cast<__m256i>(bit_cast<U8>(x >> 4) & 15)));
}
IRISFAST_INLINE U64 finish_sum(PopcountAccumulator sum) {
  return bit_cast<U64>(_mm256_sad_epu8(bit_cast<__m256i>(sum), __m256i{}));
}

IRISFAST_INLINE F32 square_root(F32 x) { return _mm256_sqrt_ps(x); }

}  // namespace irisfast::cpu::IRISFAST_ISA
