// Computes one row of the RBF warp of common/warp.h. The kernel is limited by the memory bandwidth for the
// row's centres: the forward pass reads them twice, the second time from the cache, and the backward pass
// reads them once. No intermediate of their size is stored.
#pragma once

#include "common/warp.h"

namespace irisfast::cpu::IRISFAST_ISA {

// Returns the sum of term(load_at) over i < dimension, where load_at(array) loads element i, or a vector that
// starts at i.
template <class Real, class Term>
IRISFAST_INLINE Real sum_terms(int dimension, Term term) {
  using Vector [[gnu::vector_size(kVectorBytes)]] = Real;
  constexpr int kWidth = kVectorBytes / sizeof(Real);
  constexpr int kSums = 4;
  Vector sums[kSums] = {};
  int i = 0;
  for (; i + kSums * kWidth <= dimension; i += kSums * kWidth) {
    unroll_loop<kSums>([&](int s) {
      sums[s] += term([&](const Real* array) {
        Vector values;
        __builtin_memcpy(&values, array + i + s * kWidth, sizeof values);
        return values;
      });
    });
  }
  const Vector lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  Real sum = 0;
  for (int lane = 0; lane < kWidth; ++lane) sum += lanes[lane];
  for (; i < dimension; ++i) sum += term([&](const Real* array) { return array[i]; });
  return sum;
}

template <class Real>
void warp_forward(const RbfWarp<Real>& warp, std::int64_t row, Real* shift) {
  const int dimension = warp.dimension;
  const Real* z = warp.z + row * dimension;
  DominantCentre dominant;
  for (int k = 0; k < warp.centre_count; ++k) {
    const Real* v = warp.centre(row, k);
    warp.squared_distances(row)[k] = saturate<Real>(sum_terms<Real>(
        dimension, [&](auto load_at) { return (load_at(v) - load_at(z)) * (load_at(v) - load_at(z)); }));
    dominant.update(make_dominant_candidate(warp, row, k));
  }

  Real* __restrict g = warp.direction(row);
  for (int i = 0; i < dimension; ++i) g[i] = 0;
  // The order is reversed because the last centres are the most likely to be in the cache.
  for (int k = warp.centre_count - 1; k >= 0; --k) {
    const Real w = compute_centre_weight(warp, row, k, dominant);
    const Real* v = warp.centre(row, k);
    for (int i = 0; i < dimension && w != 0; ++i) g[i] += w * (v[i] - z[i]);
  }

  double squared_length = 0;
  for (int i = 0; i < dimension; ++i) squared_length += static_cast<double>(g[i]) * g[i];
  const Real inverse_length = warp.inverse_length(row) = compute_inverse_length<Real>(squared_length);
  for (int i = 0; i < dimension; ++i)
    shift[row * dimension + i] = warp.magnitude[row] * (g[i] *= inverse_length);
}

// `h` is scratch memory for warp.dimension values.
template <class Real>
void warp_backward(const RbfWarp<Real>& warp, std::int64_t row, const WarpGradients<Real>& out,
                   Real* __restrict h) {
  const int dimension = warp.dimension;
  const Real* z = warp.z + row * dimension;
  const Real* direction = warp.direction(row);
  const Real* shift_gradient = out.shift + row * dimension;
  const Real radial = out.magnitude[row] =
      sum_terms<Real>(dimension, [&](auto load_at) { return load_at(shift_gradient) * load_at(direction); });
  Real* __restrict dz = out.z + row * dimension;
  for (int i = 0; i < dimension; ++i) {
    h[i] = warp.magnitude[row] * (shift_gradient[i] - radial * direction[i]) * warp.inverse_length(row);
    dz[i] = 0;
  }
  for (int k = 0; k < warp.centre_count; ++k) {
    const Real* v = warp.centre(row, k);
    const CentreGradient<Real> gradient = compute_centre_gradient(
        warp, row, k,
        sum_terms<Real>(dimension, [&](auto load_at) { return load_at(h) * (load_at(v) - load_at(z)); }));
    out.weights[warp.parameter_index(row, k)] += gradient.weight;
    out.scales[warp.parameter_index(row, k)] += gradient.scale;
    Real* __restrict dv =
        out.centres != nullptr ? out.centres + warp.parameter_index(row, k) * dimension : nullptr;
    for (int i = 0; i < dimension; ++i) {
      const Real term = gradient.h_coefficient * h[i] + gradient.offset_coefficient * (v[i] - z[i]);
      dz[i] -= term;
      if (dv != nullptr) dv[i] += term;
    }
  }
}

}  // namespace irisfast::cpu::IRISFAST_ISA
