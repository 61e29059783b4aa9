// Arithmetic modulo the prime of the number-theoretic transform, and its bounds in int16 lanes.
#pragma once

#include <cstdint>

namespace irisfast::cpu {

constexpr int kPrime = 10753;          // 21 * 512 + 1, so it has 256th roots of unity
constexpr int kTransformLength = 256;  // the number of points in the transform
constexpr int kInt16Max = 32767;

// A constant w for Montgomery multiplication. `value` is w * 2^16 mod p in (-p/2, p/2), and `quotient` is
// value / p mod 2^16. Each is repeated in both 16-bit halves.
struct MontgomeryFactor {
  std::uint32_t value, quotient;
};

// Kernels load these constants from memory. If their values were visible, the compiler would build them from
// immediates, which is slower.
struct ModularConstants {
  std::uint32_t prime, prime_inverse, three;
  MontgomeryFactor half;
  MontgomeryFactor roots[kTransformLength];  // the powers of a primitive 256th root of unity
};
extern const ModularConstants kModularConstants;

// Each function bounds |result| given a bound on |a|.

// (a * w - m * p) / 2^16, with |w| < p/2 and |m| <= 2^15.
constexpr int compute_product_bound(int a) { return (a * (kPrime / 2) + 32768 * kPrime) / 65536; }

// a - p * round(3a / 2^15). The quotient steps up after 5,461, 16,383 and 27,306.
constexpr int compute_reduced_bound(int a) { return a <= kPrime + 5461 ? 5461 : 27306 - 2 * kPrime; }

}  // namespace irisfast::cpu
