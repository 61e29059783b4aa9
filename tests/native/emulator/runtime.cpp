// Emulates two Hopper GPUs, with IRISFAST_EMULATED_BYTES of memory for each host thread.
#include <map>

#include "cuda_runtime.h"

namespace {

constexpr int kDeviceCount = 2;
thread_local int current_device = 0;
thread_local std::map<const std::byte*, emulator::GuardedMemory*> allocations;
thread_local std::size_t allocated_bytes = 0;

std::size_t get_capacity() { return emulator::get_environment_integer("IRISFAST_EMULATED_BYTES", 1LL << 32); }

}  // namespace

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDeviceCount;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device_index) {
  *device_index = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device_index) {
  current_device = device_index;
  return device_index < kDeviceCount ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  properties->name = "emulated GPU";
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int) {
  *value = name == cudaDevAttrComputeCapabilityMajor ? 9
           : name == cudaDevAttrMultiProcessorCount  ? 1
                                                     : 227 << 10;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = get_capacity();
  *free = *total;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data) {
  const auto* address = static_cast<const std::byte*>(data);
  auto after = allocations.upper_bound(address);
  const bool is_device_memory =
      after != allocations.begin() && (--after, address < after->first + after->second->size);
  attributes->type = is_device_memory ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t, cudaStream_t) {
  if (allocated_bytes + bytes > get_capacity()) return cudaErrorMemoryAllocation;
  auto* guarded = new emulator::GuardedMemory(bytes);
  allocated_bytes += bytes;
  allocations[guarded->data] = guarded;
  *memory = guarded->data;
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t) {
  const emulator::GuardedMemory* guarded = allocations.extract(static_cast<std::byte*>(memory)).mapped();
  allocated_bytes -= guarded->size;
  delete guarded;
  return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void* destination, std::size_t destination_pitch, const void* source,
                              std::size_t source_pitch, std::size_t bytes, std::size_t rows, int,
                              cudaStream_t) {
  if (destination_pitch < bytes || source_pitch < bytes) return cudaErrorInvalidValue;
  for (std::size_t row = 0; row < rows; ++row) {
    std::memcpy(static_cast<std::byte*>(destination) + row * destination_pitch,
                static_cast<const std::byte*>(source) + row * source_pitch, bytes);
  }
  return cudaSuccess;
}
