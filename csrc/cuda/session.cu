#include "cuda/session.cuh"

#include <map>
#include <mutex>

#include "common/errors.h"

namespace irisfast::cuda {
namespace {

constexpr int kMinMajorVersion = 8;  // Ampere
// The pool retains scratch memory between calls, up to the device memory divided by this value.
constexpr int kRetainedMemoryDivisor = 16;

int get_device_attribute(cudaDeviceAttr name, int device_index) {
  int value = 0;
  check_cuda(cudaDeviceGetAttribute(&value, name, device_index), "reading the GPU's properties");
  return value;
}

DeviceInfo initialize_device(int device_index) {
  DeviceInfo info{get_device_attribute(cudaDevAttrComputeCapabilityMajor, device_index),
                  get_device_attribute(cudaDevAttrMultiProcessorCount, device_index),
                  {}};
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device_index;
  check_cuda(cudaMemPoolCreate(&info.pool, &properties), "creating a memory pool");
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check_cuda(cudaMemGetInfo(&free_bytes, &total_bytes), "reading the GPU's memory");
  std::uint64_t retained_bytes = total_bytes / kRetainedMemoryDivisor;
  check_cuda(cudaMemPoolSetAttribute(info.pool, cudaMemPoolAttrReleaseThreshold, &retained_bytes),
             "sizing a memory pool");
  return info;
}

// Other threads block here until the self-check has passed. The mutex is recursive because the self-check
// opens sessions on the same thread.
const DeviceInfo& get_verified_device(int device_index) {
  struct Entry {
    DeviceInfo info;
    bool verified = false;
  };
  static std::recursive_mutex mutex;
  static std::map<int, Entry> devices;
  const std::lock_guard lock(mutex);
  if (!devices.contains(device_index)) devices[device_index] = {initialize_device(device_index)};
  Entry& entry = devices[device_index];
  if (!entry.verified) {
    entry.verified = true;
    try {
      run_self_check(device_index);
    } catch (...) {
      entry.verified = false;
      throw;
    }
  }
  return entry.info;
}

}  // namespace

void check_cuda(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  // This clears the error, which the next launch would otherwise report again.
  static_cast<void>(cudaGetLastError());
  const std::string message = std::string("CUDA failed while ") + action + ": " + cudaGetErrorString(status);
  if (status == cudaErrorMemoryAllocation)
    throw DeviceMemoryError(message + ". Free some of the GPU's memory, or use the CPU");
  throw RunError(message);
}

int count_devices(std::string& reason) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    reason = std::string("CUDA found no GPU or no driver (") + cudaGetErrorString(status) + ")";
    return 0;
  }
  for (int device_index = 0; device_index < count; ++device_index) {
    if (get_device_attribute(cudaDevAttrComputeCapabilityMajor, device_index) < kMinMajorVersion) {
      reason = get_device_name(device_index) + " is older than Ampere (CUDA_VISIBLE_DEVICES can hide it)";
      return 0;
    }
  }
  reason = count == 0 ? "CUDA found no GPU" : "";
  return count;
}

std::string get_device_name(int device_index) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, device_index), "reading the GPU's properties");
  return properties.name;
}

DeviceSession::DeviceGuard::DeviceGuard(int device_index) {
  check_cuda(cudaGetDevice(&previous_device_), "finding the current GPU");
  check_cuda(cudaSetDevice(device_index), "selecting a GPU");
}

DeviceSession::DeviceSession(DeviceStream device_stream)
    : device_index_(device_stream.device_index),
      device_guard_(device_stream.device_index),
      device_info_(get_verified_device(device_stream.device_index)),
      stream_(reinterpret_cast<cudaStream_t>(device_stream.stream)) {}

// Errors are ignored here, because an earlier call has reported them or the next call on the stream will.
DeviceSession::~DeviceSession() {
  for (void* memory : allocations_) static_cast<void>(cudaFreeAsync(memory, stream_));
}

bool DeviceSession::is_on_host(const void* data) {
  if (data == nullptr) return false;
  cudaPointerAttributes attributes{};
  check_cuda(cudaPointerGetAttributes(&attributes, data), "locating an array");
  return attributes.type == cudaMemoryTypeUnregistered || attributes.type == cudaMemoryTypeHost;
}

void* DeviceSession::allocate_bytes(std::size_t bytes) {
  void* memory = nullptr;
  check_cuda(cudaMallocFromPoolAsync(&memory, maximum<std::size_t>(bytes, 1), device_info_.pool, stream_),
             "allocating memory");
  allocations_.push_back(memory);
  return memory;
}

int DeviceSession::get_max_shared_bytes() const {
  return get_device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device_index_);
}

void DeviceSession::copy(void* destination, const void* source, std::size_t bytes) {
  if (bytes == 0) return;
  copied_to_host_ |= is_on_host(destination);
  check_cuda(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, stream_), "copying an array");
}

void DeviceSession::copy_rows(void* destination, std::size_t destination_pitch, const void* source,
                              std::size_t bytes, std::size_t rows) {
  copied_to_host_ |= is_on_host(destination);
  check_cuda(cudaMemcpy2DAsync(destination, destination_pitch, source, bytes, bytes, rows, cudaMemcpyDefault,
                               stream_),
             "copying a matrix");
}

void DeviceSession::fill_zero(void* data, std::size_t bytes) {
  if (bytes > 0) check_cuda(cudaMemsetAsync(data, 0, bytes, stream_), "clearing an array");
}

void DeviceSession::finish() {
  // A copy to pageable memory blocks other threads' CUDA calls while it waits, so the stream is synchronized
  // first.
  if (!downloads_.empty()) check_cuda(cudaStreamSynchronize(stream_), "running a kernel");
  for (const Download& download : downloads_) copy(download.destination, download.source, download.bytes);
  downloads_.clear();
  if (copied_to_host_) check_cuda(cudaStreamSynchronize(stream_), "running a kernel");
  copied_to_host_ = false;
}

}  // namespace irisfast::cuda
