#include "cpu/residues.h"

namespace irisfast::cpu {
namespace {

constexpr std::int64_t pow_mod(std::int64_t base, int exponent, std::int64_t modulus) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2, base = base * base % modulus) {
    if (exponent % 2 == 1) result = result * base % modulus;
  }
  return result;
}

constexpr std::int64_t kGenerator = 11;
constexpr std::int64_t kRoot = pow_mod(kGenerator, (kPrime - 1) / kTransformLength, kPrime);
static_assert(pow_mod(kRoot, kTransformLength / 2, kPrime) == kPrime - 1, "the root must be primitive");

constexpr std::int64_t kPrimeInverse = pow_mod(kPrime, 32767, 65536);
static_assert(kPrimeInverse * kPrime % 65536 == 1);

constexpr std::uint32_t repeat_int16(std::int64_t value) {
  return static_cast<std::uint16_t>(value) * 0x10001U;
}

constexpr MontgomeryFactor make_factor(std::int64_t w) {
  const std::int64_t centred = (w * 65536 + kPrime / 2) % kPrime - kPrime / 2;
  return {repeat_int16(centred), repeat_int16(centred * kPrimeInverse)};
}

constexpr ModularConstants make_modular_constants() {
  ModularConstants constants{
      repeat_int16(kPrime), repeat_int16(kPrimeInverse), repeat_int16(3), make_factor((kPrime + 1) / 2), {}};
  for (int k = 0; k < kTransformLength; ++k) constants.roots[k] = make_factor(pow_mod(kRoot, k, kPrime));
  return constants;
}

// Verifies compute_reduced_bound for every int16 value of the given `sign`.
constexpr bool verify_reduced_bound(int sign) {
  for (int magnitude = 0; magnitude <= kInt16Max; ++magnitude) {
    const int remainder = sign * magnitude - kPrime * ((3 * sign * magnitude + 16384) >> 15);
    if (remainder > compute_reduced_bound(magnitude) || -remainder > compute_reduced_bound(magnitude))
      return false;
  }
  return true;
}
static_assert(verify_reduced_bound(1));
static_assert(verify_reduced_bound(-1));

}  // namespace

constinit const ModularConstants kModularConstants = make_modular_constants();

}  // namespace irisfast::cpu
