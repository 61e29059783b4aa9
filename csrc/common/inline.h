#pragma once

// Marks arithmetic that CPU and CUDA code share. It is always inlined, because the linker could otherwise
// select an out-of-line copy that was compiled for an instruction set that the CPU lacks.
#ifdef __CUDACC__
#define IRISFAST_INLINE __host__ __device__ __forceinline__
#else
#define IRISFAST_INLINE inline __attribute__((always_inline))
#endif

namespace irisfast {

template <class T>
IRISFAST_INLINE constexpr T minimum(T a, T b) {
  return b < a ? b : a;
}

template <class T>
IRISFAST_INLINE constexpr T maximum(T a, T b) {
  return a < b ? b : a;
}

template <class T>
IRISFAST_INLINE constexpr T ceil_div(T count, T size) {
  return (count + size - 1) / size;
}

template <class T>
IRISFAST_INLINE constexpr T round_up(T count, T size) {
  return ceil_div(count, size) * size;
}

// Returns `index` modulo `size`, in [0, size).
IRISFAST_INLINE constexpr int wrap_index(int index, int size) {
  const int remainder = index % size;
  return remainder < 0 ? remainder + size : remainder;
}

}  // namespace irisfast
