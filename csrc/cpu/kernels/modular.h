// Vectors of residues modulo kPrime, and short number-theoretic transforms of them.
//
// The type of a Residue carries a bound on its lanes. A sum adds the bounds, and a bound beyond int16 does
// not compile, so the compiler proves for all inputs that no lane overflows. Modular reductions appear only
// where that proof requires them, which keeps their number low.
#pragma once

#include "cpu/residues.h"

namespace irisfast::cpu::IRISFAST_ISA {

template <int kMaxMagnitude>
struct Residue {
  static_assert(kMaxMagnitude <= kInt16Max, "reduce an operand first");
  static constexpr int kBound = kMaxMagnitude;
  I16 lanes;

  template <int kWiderBound>
    requires(kWiderBound > kMaxMagnitude)
  IRISFAST_INLINE operator Residue<kWiderBound>() const {  // NOLINT(google-explicit-constructor)
    return {lanes};
  }
};

template <int kA, int kB>
IRISFAST_INLINE Residue<kA + kB> operator+(Residue<kA> a, Residue<kB> b) {
  return {a.lanes + b.lanes};
}

template <int kA, int kB>
IRISFAST_INLINE Residue<kA + kB> operator-(Residue<kA> a, Residue<kB> b) {
  return {a.lanes - b.lanes};
}

template <int kA>
IRISFAST_INLINE Residue<compute_product_bound(kA)> operator*(Residue<kA> a, const MontgomeryFactor& w) {
  const I16 multiple = mul_low(a.lanes, broadcast_pair(&w.quotient));
  return {mul_high(a.lanes, broadcast_pair(&w.value)) -
          mul_high(multiple, broadcast_pair(&kModularConstants.prime))};
}

template <int kA>
IRISFAST_INLINE Residue<compute_reduced_bound(kA)> reduce(Residue<kA> a) {
  const I16 quotient = mul_rounded(a.lanes, broadcast_pair(&kModularConstants.three));
  return {bit_cast<I16>(bit_cast<U16>(a.lanes) -
                        bit_cast<U16>(mul_low(quotient, broadcast_pair(&kModularConstants.prime))))};
}

// Returns `a`, reduced only if its bound exceeds kLimit.
template <int kLimit, int kA>
IRISFAST_INLINE auto reduce_to_bound(Residue<kA> a) {
  if constexpr (kA <= kLimit) {
    return a;
  } else {
    return reduce_to_bound<kLimit>(reduce(a));
  }
}

// Returns the representative in [0, p). As an unsigned number, a negative lane is larger than itself plus p.
template <int kA>
IRISFAST_INLINE Residue<kPrime - 1> canonicalize(Residue<kA> a) {
  const U16 value = bit_cast<U16>(reduce_to_bound<kPrime - 1>(a).lanes);
  const U16 plus_prime = value + kPrime;
  return {bit_cast<I16>(plus_prime < value ? plus_prime : value)};
}

IRISFAST_INLINE const MontgomeryFactor& get_root_power(int exponent) {
  return kModularConstants.roots[exponent & (kTransformLength - 1)];
}

template <int kCount, class Value>
struct ResidueArray {
  static constexpr int kBound = Value::kBound;
  Value values[kCount];
};

// compute_butterfly_bound returns the bound of a transform's output, given the bound of its two halves.
constexpr int kTwiddledBound = compute_product_bound(kInt16Max);
constexpr int compute_butterfly_bound(int half) {
  return (half <= kInt16Max - kTwiddledBound ? half : compute_reduced_bound(half)) +
         compute_product_bound(half);
}

// out[k] = sum over j of in[j * kStride] * w^(jk), where w is a primitive kCount-th root of unity.
template <int kCount, int kStride = 1, int kIn>
IRISFAST_INLINE auto transform(const Residue<kIn>* in) {
  if constexpr (kCount == 2) {
    return ResidueArray<2, Residue<2 * kIn>>{{in[0] + in[kStride], in[0] - in[kStride]}};
  } else {
    constexpr int kHalf = kCount / 2;
    const auto even = transform<kHalf, 2 * kStride>(in);
    const auto odd = transform<kHalf, 2 * kStride>(in + kStride);
    constexpr int kBound = decltype(odd)::kBound;
    ResidueArray<kCount, Residue<compute_butterfly_bound(kBound)>> out;
#pragma GCC unroll 16
    for (int k = 0; k < kHalf; ++k) {
      using Twiddled = Residue<compute_product_bound(kBound)>;
      const Twiddled twiddled = k == 0 ? Twiddled(reduce_to_bound<Twiddled::kBound>(odd.values[k]))
                                       : odd.values[k] * get_root_power(k * kTransformLength / kCount);
      const auto even_term = reduce_to_bound<kInt16Max - kTwiddledBound>(even.values[k]);
      out.values[k] = even_term + twiddled;
      out.values[k + kHalf] = even_term - twiddled;
    }
    return out;
  }
}

}  // namespace irisfast::cpu::IRISFAST_ISA
