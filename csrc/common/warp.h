// The RBF warp: f(z) = sum of b exp(-u |z - v|^2), and the shift is magnitude * grad f / |grad f|. The
// reference implementation is reference/warp.py.
//
// grad f is a positive multiple of g = sum of w (v - z), with w = b u e and e = c exp(-u |z - v|^2). The
// constant c cancels, so it is chosen to give the centre with the largest exponent |w| = 1: then nothing
// overflows, and not everything underflows. Where g is exactly zero, so are the shift and its gradients.
//
// With G the gradient of the shift and n = g / |g|, the gradient of g is h = magnitude (G - (G.n) n) / |g|.
// For each centre, with q = h.(v - z) and r = |z - v|^2:
//   db = q u e      du = q (b e - r w)      dv = w h - 2 u w q (v - z)      dz = -sum of dv
#pragma once

#include <cmath>
#include <cstdint>

#include "common/inline.h"

namespace irisfast {

template <class Real>
struct RbfWarp {
  std::int64_t batch_size, function_count;
  // The number of centres K and the latent dimension d.
  int centre_count, dimension;
  const Real* z;                 // [batch][size]
  const Real* centres;           // [functions][centres][size]
  const Real *weights, *scales;  // [functions][centres]
  const std::int64_t* index;     // [batch]
  const Real* magnitude;         // [batch]
  Real* state;                   // [batch][state_size()], written forward and read backward

  IRISFAST_INLINE std::int64_t state_size() const { return 2 * centre_count + dimension + 1; }
  IRISFAST_INLINE Real* squared_distances(std::int64_t row) const { return state + row * state_size(); }
  IRISFAST_INLINE Real* exponentials(std::int64_t row) const { return squared_distances(row) + centre_count; }
  IRISFAST_INLINE Real* direction(std::int64_t row) const { return exponentials(row) + centre_count; }
  IRISFAST_INLINE Real& inverse_length(std::int64_t row) const { return direction(row)[dimension]; }

  IRISFAST_INLINE bool has_function(std::int64_t row) const {
    return index[row] >= 0 && index[row] < function_count;
  }
  // Returns the index of centre `k` of the row's function in `weights` and `scales`.
  IRISFAST_INLINE std::int64_t parameter_index(std::int64_t row, int k) const {
    return index[row] * centre_count + k;
  }
  IRISFAST_INLINE const Real* centre(std::int64_t row, int k) const {
    return centres + parameter_index(row, k) * dimension;
  }
};

// The gradients of `centres`, `weights` and `scales` are accumulated. If `centres` is null, its gradient is
// not computed.
template <class Real>
struct WarpGradients {
  const Real* shift;
  Real *z, *centres, *weights, *scales, *magnitude;
};

// Clamps `value` to the finite range of Real. NaN is preserved.
template <class Real>
IRISFAST_INLINE Real saturate(double value) {
  constexpr double kMaxFinite = sizeof(Real) == 4 ? 3e38 : 1e308;
  return static_cast<Real>(minimum(maximum(value, -kMaxFinite), kMaxFinite));
}

// The centre with the largest exponent, which determines the constant c.
struct DominantCentre {
  // These are -u r and |b u|.
  double exponent = -INFINITY;
  double strength = 1;

  IRISFAST_INLINE void update(const DominantCentre& other) {
    if (other.exponent > exponent || (other.exponent == exponent && other.strength > strength)) *this = other;
  }
};

// A centre that contributes nothing to g cannot be the dominant centre.
template <class Real>
IRISFAST_INLINE DominantCentre make_dominant_candidate(const RbfWarp<Real>& warp, std::int64_t row, int k) {
  const double u = warp.scales[warp.parameter_index(row, k)];
  const double r = warp.squared_distances(row)[k];
  const double strength = fabs(u * warp.weights[warp.parameter_index(row, k)]);
  return strength > 0 && r > 0 ? DominantCentre{-u * r, strength} : DominantCentre{};
}

// Stores e and returns w. Only a centre that contributes nothing to g can reach kMaxExponent.
template <class Real>
IRISFAST_INLINE Real compute_centre_weight(const RbfWarp<Real>& warp, std::int64_t row, int k,
                                           const DominantCentre& dominant) {
  constexpr double kMaxExponent = 40;
  const double u = warp.scales[warp.parameter_index(row, k)];
  const auto exponent =
      static_cast<Real>(minimum(-u * warp.squared_distances(row)[k] - dominant.exponent, kMaxExponent));
  double e = 0;
  if constexpr (sizeof(Real) == 4) {
    e = expf(exponent) / dominant.strength;
  } else {
    e = exp(exponent) / dominant.strength;
  }
  warp.exponentials(row)[k] = saturate<Real>(e);
  return saturate<Real>(warp.weights[warp.parameter_index(row, k)] * u * e);
}

template <class Real>
IRISFAST_INLINE Real compute_inverse_length(double squared_length) {
  return squared_length == 0 ? 0 : saturate<Real>(1 / sqrt(squared_length));
}

// dv = h_coefficient * h + offset_coefficient * (v - z)
template <class Real>
struct CentreGradient {
  Real weight, scale, h_coefficient, offset_coefficient;
};

template <class Real>
IRISFAST_INLINE CentreGradient<Real> compute_centre_gradient(const RbfWarp<Real>& warp, std::int64_t row,
                                                             int k, double q) {
  const double b = warp.weights[warp.parameter_index(row, k)];
  const double u = warp.scales[warp.parameter_index(row, k)];
  const double r = warp.squared_distances(row)[k];
  const double e = warp.exponentials(row)[k];
  const double w = b * u * e;
  return {saturate<Real>(q * u * e), saturate<Real>(q * (b * e - r * w)), saturate<Real>(w),
          saturate<Real>(-2 * u * w * q)};
}

}  // namespace irisfast
