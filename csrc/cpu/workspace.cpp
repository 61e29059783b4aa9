#include "cpu/workspace.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "common/inline.h"

namespace irisfast::cpu {

struct alignas(64) Workspace::Header {
  // The number of usable bytes after the header.
  std::size_t bytes;
};

namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
std::atomic<Workspace::Header*> cached_allocation{nullptr};

}  // namespace

Workspace::Workspace(std::size_t bytes) : header_(cached_allocation.exchange(nullptr)) {
  if (header_ != nullptr && header_->bytes >= bytes) return;
  std::free(header_);
  const std::size_t total_bytes = round_up(sizeof(Header) + bytes, kHugePageBytes);
  void* memory = std::aligned_alloc(kHugePageBytes, total_bytes);
  if (memory == nullptr) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(memory, total_bytes, MADV_HUGEPAGE);
#endif
  header_ = new (memory) Header{bytes};
}

Workspace::~Workspace() { std::free(cached_allocation.exchange(header_)); }

std::byte* Workspace::data() const { return reinterpret_cast<std::byte*>(header_ + 1); }

}  // namespace irisfast::cpu
