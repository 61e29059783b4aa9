// Runs CUDA thread blocks on the CPU, one at a time, with one fiber per thread.
//
// A fiber runs until it reaches a barrier. A missing barrier therefore causes a wrong result, and a barrier
// that some threads never reach causes an error. Shared and device memory are filled with a poison value and
// end at a guard page.
#pragma once

#include <cstddef>
#include <functional>

struct dim3 {
  unsigned x, y;
  dim3(long long x = 1, long long y = 1)
      : x(static_cast<unsigned>(x)), y(static_cast<unsigned>(y)) {}  // NOLINT
};
extern thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

class GuardedMemory {
 public:
  explicit GuardedMemory(std::size_t bytes);
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  std::byte* data;
  std::size_t size;

 private:
  std::byte* mapping_;
  std::size_t mapped_;
};

void run_grid(dim3 grid, int threads, int shared_bytes, const std::function<void()>& kernel);
void* get_shared_memory();
void synchronize_block();

// exchange_in_warp waits for the whole warp and returns the `value` of every lane, kSlotBytes apart.
constexpr std::size_t kSlotBytes = 32;
const std::byte* exchange_in_warp(const void* value, std::size_t bytes);

// Reads an integer environment variable. Tests use these to simulate a faulty GPU or one with little memory.
long long get_environment_integer(const char* name, long long default_value);

}  // namespace emulator
