// NEON, which every 64-bit Arm core has. vectors.h describes the primitives.
#pragma once

#include <arm_neon.h>

#define IRISFAST_VECTOR_BYTES 16
#include "cpu/simd/vectors.h"

namespace irisfast::cpu::IRISFAST_ISA {

// NEON has 32 registers, but each DotAccumulator occupies two.
constexpr int kRegisterCount = 16;

// sqdmulh doubles the product. It saturates only for -32768 squared, and one factor is always a constant.
IRISFAST_INLINE I16 mul_high(I16 a, I16 b) {
  return bit_cast<I16>(vqdmulhq_s16(bit_cast<int16x8_t>(a), bit_cast<int16x8_t>(b))) >> 1;
}
IRISFAST_INLINE I16 mul_rounded(I16 a, I16 b) {
  return bit_cast<I16>(vqrdmulhq_s16(bit_cast<int16x8_t>(a), bit_cast<int16x8_t>(b)));
}

// smlal keeps one sum per int16 lane. Adjacent sums are added once, in finish_sum.
struct DotAccumulator {
  int32x4_t low, high;
};
IRISFAST_INLINE DotAccumulator accumulate_dot(DotAccumulator sum, I16 a, I16 b) {
  const auto x = bit_cast<int16x8_t>(a);
  const auto y = bit_cast<int16x8_t>(b);
  return {vmlal_s16(sum.low, vget_low_s16(x), vget_low_s16(y)), vmlal_high_s16(sum.high, x, y)};
}
IRISFAST_INLINE I32 finish_sum(DotAccumulator sum) { return bit_cast<I32>(vpaddq_s32(sum.low, sum.high)); }

IRISFAST_INLINE I16 interleave_low_halves(I32 a, I32 b) {
  return bit_cast<I16>(vtrn1q_s16(bit_cast<int16x8_t>(a), bit_cast<int16x8_t>(b)));
}
IRISFAST_INLINE I16 interleave_high_halves(I32 a, I32 b) {
  return bit_cast<I16>(vtrn2q_s16(bit_cast<int16x8_t>(a), bit_cast<int16x8_t>(b)));
}

using PopcountAccumulator = U8;
constexpr int kMaxPopcountSteps = 31;
IRISFAST_INLINE PopcountAccumulator accumulate_popcount(PopcountAccumulator sum, U64 x) {
  return sum + bit_cast<U8>(vcntq_u8(bit_cast<uint8x16_t>(x)));
}
IRISFAST_INLINE U64 finish_sum(PopcountAccumulator sum) {
  return bit_cast<U64>(vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(bit_cast<uint8x16_t>(sum)))));
}

IRISFAST_INLINE F32 square_root(F32 x) { return vsqrtq_f32(x); }

}  // namespace irisfast::cpu::IRISFAST_ISA
