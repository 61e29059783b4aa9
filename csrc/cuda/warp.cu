// The RBF warp of common/warp.h. The kernels are limited by the memory bandwidth for each row's centres,
// which each pass reads twice, and they store no intermediate of that size. They use no floating-point
// atomics, so results are deterministic.
//
// A row whose index is out of range gives NaN and no gradient, because a check on the host would stall the
// stream.
#include "cuda/session.cuh"

namespace irisfast::cuda {
namespace {

constexpr int kWarpsPerBlock = kDefaultBlockSize / kWarpSize;
constexpr int kSummingThreads = 1024;

// Returns the sum over a block of kDefaultBlockSize threads to every thread.
__device__ __forceinline__ double sum_over_block(double value) {
  double* sums = get_shared_memory<double>();
  value = sum_over_warp(value);
  if (threadIdx.x % kWarpSize == 0) sums[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  value = 0;
  for (int i = 0; i < kWarpsPerBlock; ++i) value += sums[i];
  return value;
}

// Each CUDA warp processes one row and one centre.
template <class Real>
__global__ void compute_squared_distances(RbfWarp<Real> warp) {
  const std::int64_t row = get_thread_index() / kWarpSize / warp.centre_count;
  if (row >= warp.batch_size || !warp.has_function(row)) return;
  const auto k = static_cast<int>(get_thread_index() / kWarpSize % warp.centre_count);
  const auto lane = static_cast<int>(threadIdx.x % kWarpSize);
  const Real* v = warp.centre(row, k);
  const Real* z = warp.z + row * warp.dimension;
  Real sum = 0;
#pragma unroll 8
  for (int i = lane; i < warp.dimension; i += kWarpSize) sum += (v[i] - z[i]) * (v[i] - z[i]);
  sum = sum_over_warp(sum);
  if (lane == 0) warp.squared_distances(row)[k] = saturate<Real>(sum);
}

// Each thread block processes one row.
template <class Real>
__global__ void compute_centre_weights(RbfWarp<Real> warp, Real* factors) {
  const std::int64_t row = blockIdx.x;
  if (!warp.has_function(row)) return;
  DominantCentre* warp_results = get_shared_memory<DominantCentre>();
  DominantCentre dominant;
  for (auto k = static_cast<int>(threadIdx.x); k < warp.centre_count; k += kDefaultBlockSize)
    dominant.update(make_dominant_candidate(warp, row, k));
  for (int step = kWarpSize / 2; step > 0; step /= 2) {
    dominant.update(
        {__shfl_xor_sync(~0U, dominant.exponent, step), __shfl_xor_sync(~0U, dominant.strength, step)});
  }
  if (threadIdx.x % kWarpSize == 0) warp_results[threadIdx.x / kWarpSize] = dominant;
  __syncthreads();
  for (int i = 0; i < kWarpsPerBlock; ++i) dominant.update(warp_results[i]);
  for (auto k = static_cast<int>(threadIdx.x); k < warp.centre_count; k += kDefaultBlockSize)
    factors[row * warp.centre_count + k] = compute_centre_weight(warp, row, k, dominant);
}

// Computes out = sign * the sum over centres of (offset_coefficients * (v - z) + h_coefficients * h), where
// `h_coefficients` and `h` may be null. Each thread block processes 32 dimensions of a row, and its warps
// partition the centres.
template <class Real>
__global__ void __launch_bounds__(kSummingThreads)
    sum_centres(RbfWarp<Real> warp, const Real* offset_coefficients, const Real* h_coefficients,
                const Real* h, Real sign, Real* out, std::int64_t out_stride) {
  const std::int64_t row = blockIdx.x;
  const auto lane = static_cast<int>(threadIdx.x % kWarpSize);
  const auto i = static_cast<int>(blockIdx.y) * kWarpSize + lane;
  Real sum = 0;
  if (warp.has_function(row) && i < warp.dimension) {
    const Real z = warp.z[row * warp.dimension + i];
    const Real h_value = h != nullptr ? h[row * warp.dimension + i] : 0;
    const Real* v = warp.centre(row, 0) + i;
#pragma unroll 8
    for (auto k = static_cast<int>(threadIdx.x / kWarpSize); k < warp.centre_count;
         k += kSummingThreads / kWarpSize) {
      sum += offset_coefficients[row * warp.centre_count + k] * (v[std::int64_t{k} * warp.dimension] - z) +
             (h != nullptr ? h_coefficients[row * warp.centre_count + k] * h_value : 0);
    }
  }
  Real* sums = get_shared_memory<Real>();
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= kWarpSize || i >= warp.dimension) return;
  for (int other = lane + kWarpSize; other < kSummingThreads; other += kWarpSize) sum += sums[other];
  out[row * out_stride + i] = sign * sum;
}

// Each thread block processes one row.
template <class Real>
__global__ void normalize_shift(RbfWarp<Real> warp, Real* shift) {
  const std::int64_t row = blockIdx.x;
  Real* g = warp.direction(row);
  double squared_length = 0;
  for (auto i = static_cast<int>(threadIdx.x); i < warp.dimension; i += kDefaultBlockSize)
    squared_length += static_cast<double>(g[i]) * g[i];
  const Real inverse_length = compute_inverse_length<Real>(sum_over_block(squared_length));
  if (threadIdx.x == 0) warp.inverse_length(row) = inverse_length;
  for (auto i = static_cast<int>(threadIdx.x); i < warp.dimension; i += kDefaultBlockSize) {
    shift[row * warp.dimension + i] =
        warp.has_function(row) ? warp.magnitude[row] * (g[i] *= inverse_length) : static_cast<Real>(NAN);
  }
}

// Each thread block computes h for one row, and finds the next row with the same function, or -1. The rows of
// each function thus form a linked list, whose first row is marked in `heads`.
template <class Real>
__global__ void backpropagate_normalization(RbfWarp<Real> warp, WarpGradients<Real> out, Real* h, int* next,
                                            int* heads) {
  const auto row = static_cast<int>(blockIdx.x);
  const Real* direction = warp.direction(row);
  const Real* shift_gradient = out.shift + std::int64_t{row} * warp.dimension;
  double sum = 0;
  for (auto i = static_cast<int>(threadIdx.x); i < warp.dimension; i += kDefaultBlockSize)
    sum += shift_gradient[i] * direction[i];
  const auto radial = static_cast<Real>(sum_over_block(sum));
  for (auto i = static_cast<int>(threadIdx.x); i < warp.dimension; i += kDefaultBlockSize) {
    h[std::int64_t{row} * warp.dimension + i] =
        warp.magnitude[row] * (shift_gradient[i] - radial * direction[i]) * warp.inverse_length(row);
  }
  if (threadIdx.x != 0) return;
  out.magnitude[row] = radial;
  int next_row = row + 1;
  int previous_row = row - 1;
  while (next_row < warp.batch_size && warp.index[next_row] != warp.index[row]) ++next_row;
  while (previous_row >= 0 && warp.index[previous_row] != warp.index[row]) --previous_row;
  next[row] = next_row < warp.batch_size ? next_row : -1;
  heads[row] = previous_row < 0 && warp.has_function(row) ? 1 : 0;
}

// Each CUDA warp processes one centre of one function in use, and is the only writer of that centre's
// gradients.
template <class Real>
__global__ void compute_centre_gradients(RbfWarp<Real> warp, WarpGradients<Real> out, const Real* h_rows,
                                         const int* next, const int* heads, Real* offset_coefficients,
                                         Real* h_coefficients) {
  const std::int64_t head = get_thread_index() / kWarpSize / warp.centre_count;
  if (head >= warp.batch_size || heads[head] == 0) return;
  const auto k = static_cast<int>(get_thread_index() / kWarpSize % warp.centre_count);
  const auto lane = static_cast<int>(threadIdx.x % kWarpSize);
  const std::int64_t parameter_index = warp.parameter_index(head, k);
  const Real* __restrict__ v = warp.centre(head, k);
  Real weight = 0;
  Real scale = 0;
  for (std::int64_t row = head; row >= 0; row = next[row]) {
    const Real* __restrict__ z = warp.z + row * warp.dimension;
    const Real* __restrict__ h = h_rows + row * warp.dimension;
    Real q = 0;
#pragma unroll 8
    for (int i = lane; i < warp.dimension; i += kWarpSize) q += h[i] * (v[i] - z[i]);
    const CentreGradient<Real> gradient = compute_centre_gradient(warp, row, k, sum_over_warp(q));
    weight += gradient.weight;
    scale += gradient.scale;
    if (lane == 0) {
      offset_coefficients[row * warp.centre_count + k] = gradient.offset_coefficient;
      h_coefficients[row * warp.centre_count + k] = gradient.h_coefficient;
    }
    if (out.centres == nullptr) continue;
    Real* __restrict__ dv = out.centres + parameter_index * warp.dimension;
#pragma unroll 8
    for (int i = lane; i < warp.dimension; i += kWarpSize)
      dv[i] = (row == head ? 0 : dv[i]) +
              (gradient.h_coefficient * h[i] + gradient.offset_coefficient * (v[i] - z[i]));
  }
  if (lane == 0) {
    out.weights[parameter_index] = weight;
    out.scales[parameter_index] = scale;
  }
}

template <class Real>
void launch_sum(DeviceSession& session, const RbfWarp<Real>& warp, const Real* offset_coefficients,
                const Real* h_coefficients, const Real* h, Real sign, Real* out, std::int64_t stride) {
  session.launch(sum_centres<Real>, dim3(warp.batch_size, ceil_div(warp.dimension, kWarpSize)),
                 kSummingThreads, kSummingThreads * sizeof(Real), warp, offset_coefficients, h_coefficients,
                 h, sign, out, stride);
}

template <class Real>
RbfWarp<Real> stage_on_device(DeviceSession& session, RbfWarp<Real> warp) {
  const std::int64_t parameter_count = warp.function_count * warp.centre_count;
  warp.z = session.stage_input(warp.z, warp.batch_size * warp.dimension);
  warp.centres = session.stage_input(warp.centres, parameter_count * warp.dimension);
  warp.weights = session.stage_input(warp.weights, parameter_count);
  warp.scales = session.stage_input(warp.scales, parameter_count);
  warp.index = session.stage_input(warp.index, warp.batch_size);
  warp.magnitude = session.stage_input(warp.magnitude, warp.batch_size);
  warp.state = session.stage_in_out(warp.state, warp.batch_size * warp.state_size());
  return warp;
}

}  // namespace

template <class Real>
void warp_forward(DeviceStream device_stream, const RbfWarp<Real>& inputs, Real* shift) {
  DeviceSession session(device_stream);
  const RbfWarp<Real> warp = stage_on_device(session, inputs);
  const std::int64_t term_count = warp.batch_size * warp.centre_count;
  Real* factors = session.allocate<Real>(term_count);
  session.launch_threads(compute_squared_distances<Real>, term_count * kWarpSize, warp);
  session.launch(compute_centre_weights<Real>, warp.batch_size, kDefaultBlockSize,
                 kWarpsPerBlock * sizeof(DominantCentre), warp, factors);
  launch_sum<Real>(session, warp, factors, nullptr, nullptr, 1, warp.direction(0), warp.state_size());
  session.launch(normalize_shift<Real>, warp.batch_size, kDefaultBlockSize, kWarpsPerBlock * sizeof(double),
                 warp, session.stage_output(shift, warp.batch_size * warp.dimension));
  session.finish();
}

template <class Real>
void warp_backward(DeviceStream device_stream, const RbfWarp<Real>& inputs,
                   const WarpGradients<Real>& gradients) {
  DeviceSession session(device_stream);
  const RbfWarp<Real> warp = stage_on_device(session, inputs);
  const std::int64_t term_count = warp.batch_size * warp.centre_count;
  const std::int64_t parameter_count = warp.function_count * warp.centre_count;
  const WarpGradients<Real> out{session.stage_input(gradients.shift, warp.batch_size * warp.dimension),
                                session.stage_output(gradients.z, warp.batch_size * warp.dimension),
                                session.stage_output(gradients.centres, parameter_count * warp.dimension),
                                session.stage_output(gradients.weights, parameter_count),
                                session.stage_output(gradients.scales, parameter_count),
                                session.stage_output(gradients.magnitude, warp.batch_size)};
  Real* offset_coefficients = session.allocate<Real>(2 * term_count + warp.batch_size * warp.dimension);
  Real* h_coefficients = offset_coefficients + term_count;
  Real* h = h_coefficients + term_count;
  int* next = session.allocate<int>(2 * warp.batch_size);
  int* heads = next + warp.batch_size;
  session.fill_zero(out.centres,
                    out.centres != nullptr ? parameter_count * warp.dimension * sizeof(Real) : 0);
  session.fill_zero(out.weights, parameter_count * sizeof(Real));
  session.fill_zero(out.scales, parameter_count * sizeof(Real));
  session.launch(backpropagate_normalization<Real>, warp.batch_size, kDefaultBlockSize,
                 kWarpsPerBlock * sizeof(double), warp, out, h, next, heads);
  session.launch_threads(compute_centre_gradients<Real>, term_count * kWarpSize, warp, out, h, next, heads,
                         offset_coefficients, h_coefficients);
  launch_sum<Real>(session, warp, offset_coefficients, h_coefficients, h, -1, out.z, warp.dimension);
  session.finish();
}

template void warp_forward(DeviceStream, const RbfWarp<float>&, float*);
template void warp_forward(DeviceStream, const RbfWarp<double>&, double*);
template void warp_backward(DeviceStream, const RbfWarp<float>&, const WarpGradients<float>&);
template void warp_backward(DeviceStream, const RbfWarp<double>&, const WarpGradients<double>&);

}  // namespace irisfast::cuda
