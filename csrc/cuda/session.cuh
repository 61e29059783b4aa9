// Manages one call's use of a GPU: checked kernel launches, scratch memory, and transfers of host arrays.
#pragma once

#include <cstddef>
#include <vector>

#include "cuda/api.h"
#include "cuda/intrinsics.cuh"

namespace irisfast::cuda {

constexpr int kWarpSize = 32;
constexpr int kDefaultBlockSize = 256;  // threads per block

// Throws DeviceMemoryError or RunError unless `status` is cudaSuccess. `action` names the failed operation in
// the message.
void check_cuda(cudaError_t status, const char* action);

struct DeviceInfo {
  // The major version is that of the compute capability.
  int major_version, multiprocessor_count;
  cudaMemPool_t pool;
};

// Compares the device's kernels with the CPU's, and throws RunError if their results differ.
void run_self_check(int device_index);

class DeviceSession {
 public:
  // The first session on a device calls run_self_check.
  explicit DeviceSession(DeviceStream device_stream);
  DeviceSession(const DeviceSession&) = delete;
  DeviceSession& operator=(const DeviceSession&) = delete;
  ~DeviceSession();

  const DeviceInfo& device_info() const { return device_info_; }

  // Allocates device memory that stays valid until the work that this session enqueues is complete.
  template <class T>
  T* allocate(std::size_t count) {
    return static_cast<T*>(allocate_bytes(count * sizeof(T)));
  }

  // Returns a device pointer to `data`, which is copied if it is in host memory.
  template <class T>
  const T* stage_input(const T* data, std::size_t count) {
    if (!is_on_host(data)) return data;
    T* copied = allocate<T>(count);
    copy(copied, data, count * sizeof(T));
    return copied;
  }

  // Returns a device pointer for the output `data`. If `data` is in host memory, `finish` copies the result
  // back.
  template <class T>
  T* stage_output(T* data, std::size_t count) {
    if (!is_on_host(data)) return data;
    downloads_.push_back({data, allocate<T>(count), count * sizeof(T)});
    return static_cast<T*>(downloads_.back().source);
  }

  // Like stage_output, but the device memory is initialised from `data`.
  template <class T>
  T* stage_in_out(T* data, std::size_t count) {
    T* result = stage_output(data, count);
    if (result != data) copy(result, data, count * sizeof(T));
    return result;
  }

  void copy(void* destination, const void* source, std::size_t bytes);
  void copy_rows(void* destination, std::size_t destination_pitch, const void* source, std::size_t bytes,
                 std::size_t rows);
  void fill_zero(void* data, std::size_t bytes);

  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), dim3 grid, int threads, int shared_bytes,
              Arguments... arguments) {
    if (grid.x == 0 || grid.y == 0) return;
    if (shared_bytes > kDefaultSharedBytesLimit) {
      // The limit applies to the kernel and not to one launch, so all host threads must request the same
      // value.
      check_cuda(
          cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, get_max_shared_bytes()),
          "reserving shared memory");
    }
    enqueue_kernel(kernel, grid, threads, shared_bytes, stream_, arguments...);
    check_cuda(cudaGetLastError(), "launching a kernel");
  }

  // Launches at least `count` threads, which obtain their index from get_thread_index().
  template <class... Parameters, class... Arguments>
  void launch_threads(void (*kernel)(Parameters...), std::int64_t count, Arguments... arguments) {
    launch(kernel, static_cast<unsigned>(ceil_div<std::int64_t>(count, kDefaultBlockSize)), kDefaultBlockSize,
           0, arguments...);
  }

  // Copies outputs back to the host. It synchronizes the stream only if something was copied to the host.
  void finish();

  static bool is_on_host(const void* data);

 private:
  static constexpr int kDefaultSharedBytesLimit = 48 << 10;

  struct Download {
    void *destination, *source;
    std::size_t bytes;
  };

  // Makes a device current, and restores the previous device on destruction.
  class DeviceGuard {
   public:
    explicit DeviceGuard(int device_index);
    ~DeviceGuard() { static_cast<void>(cudaSetDevice(previous_device_)); }

   private:
    int previous_device_ = 0;
  };

  void* allocate_bytes(std::size_t bytes);
  int get_max_shared_bytes() const;

  int device_index_;
  DeviceGuard device_guard_;
  const DeviceInfo& device_info_;
  cudaStream_t stream_;
  std::vector<void*> allocations_;
  std::vector<Download> downloads_;
  bool copied_to_host_ = false;
};

__device__ __forceinline__ std::int64_t get_thread_index() {
  return static_cast<std::int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

template <class T>
__device__ __forceinline__ T sum_over_warp(T value) {
  for (int step = kWarpSize / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0U, value, step);
  return value;
}

}  // namespace irisfast::cuda
