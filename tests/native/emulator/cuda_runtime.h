// A CPU implementation of the CUDA runtime functions and built-ins that csrc/cuda uses.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "fibers.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

struct uint2 {
  unsigned x, y;
};
struct uint4 {
  unsigned x, y, z, w;
};
struct int4 {
  int x, y, z, w;
};
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

inline void __syncthreads() { emulator::synchronize_block(); }
inline void __nanosleep(unsigned) {}
inline int __popcll(std::uint64_t x) { return __builtin_popcountll(x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((std::uint64_t{high} << 32 | low) >> shift % 32);
}

template <class T>
T __shfl_sync(unsigned, T value, unsigned lane) {
  std::memcpy(&value, emulator::exchange_in_warp(&value, sizeof value) + lane * emulator::kSlotBytes,
              sizeof value);
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned lane_mask) {
  return __shfl_sync(mask, value, (threadIdx.x % 32) ^ lane_mask);
}

// Fibers are never preempted, so these operations are atomic.
template <class T>
T atomicAdd(T* address, T value) {
  return (*address += value) - value;
}
inline void atomicMin(unsigned* address, unsigned value) { *address = value < *address ? value : *address; }

enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation, cudaErrorInvalidValue };
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin
};
enum {
  cudaMemoryTypeUnregistered,
  cudaMemoryTypeHost,
  cudaMemoryTypeDevice,
  cudaMemcpyDefault,
  cudaMemAllocationTypePinned,
  cudaMemLocationTypeDevice,
  cudaMemPoolAttrReleaseThreshold,
  cudaFuncAttributeMaxDynamicSharedMemorySize
};
using cudaStream_t = struct Stream*;
using cudaMemPool_t = int;
#define cudaStreamPerThread reinterpret_cast<cudaStream_t>(2)
struct cudaDeviceProp {
  const char* name;
};
struct cudaPointerAttributes {
  int type;
};
struct cudaMemPoolProps {
  int allocType;
  struct {
    int type, id;
  } location;
};

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device_index);
cudaError_t cudaSetDevice(int device_index);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device_index);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int device_index);
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data);
cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t, cudaStream_t);
cudaError_t cudaFreeAsync(void* memory, cudaStream_t);
cudaError_t cudaMemcpy2DAsync(void* destination, std::size_t destination_pitch, const void* source,
                              std::size_t source_pitch, std::size_t bytes, std::size_t rows, int,
                              cudaStream_t);

inline cudaError_t cudaMemcpyAsync(void* destination, const void* source, std::size_t bytes, int kind,
                                   cudaStream_t stream) {
  return cudaMemcpy2DAsync(destination, bytes, source, bytes, bytes, 1, kind, stream);
}
inline cudaError_t cudaMemsetAsync(void* data, int value, std::size_t bytes, cudaStream_t) {
  std::memset(data, value, bytes);
  return cudaSuccess;
}

// Every call is synchronous and there is only one memory pool, so these functions do nothing.
inline constexpr auto cudaGetLastError = [](auto...) { return cudaSuccess; };
inline constexpr auto cudaStreamSynchronize = cudaGetLastError;
inline constexpr auto cudaFuncSetAttribute = cudaGetLastError;
inline constexpr auto cudaMemPoolCreate = cudaGetLastError;
inline constexpr auto cudaMemPoolSetAttribute = cudaGetLastError;
