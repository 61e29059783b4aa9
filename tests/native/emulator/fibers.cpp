#include "fibers.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <vector>

#include "common/errors.h"
#include "common/inline.h"

thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr int kWarpSize = 32;
constexpr int kPoisonByte = 0x3D;
constexpr std::size_t kStackBytes = 32 << 10;

struct Barrier {
  int arrived = 0;
  int generation = 0;
};

struct WarpState {
  Barrier barrier;
  // Generations alternate between two buffers, so a lane never overwrites a value that another lane has yet
  // to read.
  std::byte values[2][kWarpSize * kSlotBytes];
};

// swapcontext makes a system call, so it only starts a fiber. After that, fibers switch by _longjmp.
struct Fiber {
  GuardedMemory stack{kStackBytes};
  jmp_buf resume;
  bool started = false;
  bool done = false;
  const Barrier* awaited = nullptr;
  int generation = 0;
};

struct Scheduler {
  std::deque<Fiber> fibers;
  std::vector<WarpState> warps;
  Barrier barrier;
  const std::function<void()>* kernel;
  std::byte* shared;
  jmp_buf resume;
};
thread_local Scheduler scheduler;

[[gnu::noinline]] void switch_to(jmp_buf source, jmp_buf destination) {
  if (_setjmp(source) == 0) _longjmp(destination, 1);
}

void run_fiber_loop() {
  for (Fiber& fiber = scheduler.fibers[threadIdx.x];;) {
    (*scheduler.kernel)();
    fiber.done = true;
    switch_to(fiber.resume, scheduler.resume);
  }
}

[[gnu::noinline]] void resume(Fiber& fiber) {
  if (fiber.started) return switch_to(scheduler.resume, fiber.resume);
  fiber.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.data, .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&context, run_fiber_loop, 0);
  if (_setjmp(scheduler.resume) == 0) setcontext(&context);
}

void wait_at(Barrier& barrier, int threads) {
  Fiber& fiber = scheduler.fibers[threadIdx.x];
  if (++barrier.arrived == threads) {
    barrier = {0, barrier.generation + 1};
    return;
  }
  fiber.awaited = &barrier;
  fiber.generation = barrier.generation;
  switch_to(fiber.resume, scheduler.resume);
}

// Runs a warp until all of its threads block. This order is the most likely to expose a missing barrier.
bool run_warp(unsigned warp) {
  bool ran = false;
  for (bool progressed = true; progressed; ran |= progressed) {
    progressed = false;
    for (threadIdx.x = warp * kWarpSize; threadIdx.x < (warp + 1) * kWarpSize; ++threadIdx.x) {
      Fiber& fiber = scheduler.fibers[threadIdx.x];
      if (fiber.done || (fiber.awaited != nullptr && fiber.awaited->generation == fiber.generation)) continue;
      fiber.awaited = nullptr;
      resume(fiber);
      progressed = true;
    }
  }
  return ran;
}

void run_block() {
  scheduler.warps.assign(blockDim.x / kWarpSize, {});
  scheduler.barrier = {};
  for (unsigned thread = 0; thread < blockDim.x; ++thread) scheduler.fibers[thread].done = false;
  for (bool progressed = true; progressed;) {
    progressed = false;
    for (unsigned warp = 0; warp < blockDim.x / kWarpSize; ++warp) progressed |= run_warp(warp);
  }
  for (unsigned thread = 0; thread < blockDim.x; ++thread) {
    if (scheduler.fibers[thread].done) continue;
    scheduler.fibers.clear();
    throw irisfast::RunError("some threads wait at a barrier that the others never reach");
  }
}

}  // namespace

GuardedMemory::GuardedMemory(std::size_t bytes) : size(bytes) {
  const auto page = static_cast<std::size_t>(getpagesize());
  mapped_ = irisfast::round_up(bytes, page) + 2 * page;
  mapping_ = static_cast<std::byte*>(mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(mapping_ + page, mapped_ - 2 * page, PROT_READ | PROT_WRITE);
  data = mapping_ + mapped_ - page - irisfast::round_up<std::size_t>(bytes, 16);
  std::memset(data, kPoisonByte, bytes);
}

GuardedMemory::~GuardedMemory() { munmap(mapping_, mapped_); }

void run_grid(dim3 grid, int threads, int shared_bytes, const std::function<void()>& kernel) {
  if (threads % kWarpSize != 0 || threads > 1024 || grid.y > 65535)
    throw irisfast::RunError("invalid launch: threads (" + std::to_string(threads) +
                             ") must be a multiple of 32 up to 1024, and grid.y (" + std::to_string(grid.y) +
                             ") must not exceed 65535");
  const GuardedMemory shared(shared_bytes);
  while (std::ssize(scheduler.fibers) < threads) scheduler.fibers.emplace_back();
  scheduler.kernel = &kernel;
  scheduler.shared = shared.data;
  gridDim = grid;
  blockDim = threads;
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
      std::memset(shared.data, kPoisonByte, shared.size);
      run_block();
    }
  }
}

void* get_shared_memory() { return scheduler.shared; }

void synchronize_block() { wait_at(scheduler.barrier, static_cast<int>(blockDim.x)); }

const std::byte* exchange_in_warp(const void* value, std::size_t bytes) {
  WarpState& warp = scheduler.warps[threadIdx.x / kWarpSize];
  std::byte* values = warp.values[warp.barrier.generation % 2];
  std::memcpy(values + threadIdx.x % kWarpSize * kSlotBytes, value, bytes);
  wait_at(warp.barrier, kWarpSize);
  return values;
}

long long get_environment_integer(const char* name, long long default_value) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::atoll(text) : default_value;
}

}  // namespace emulator
