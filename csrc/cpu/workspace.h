#pragma once

#include <cstddef>

namespace irisfast::cpu {

// Tens of megabytes of scratch memory on huge pages. The most recently released allocation is cached for the
// next block, because zeroing fresh pages takes as long as matching 100 x 100 templates.
class Workspace {
 public:
  explicit Workspace(std::size_t bytes);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  std::byte* data() const;

  struct Header;

 private:
  Header* header_;
};

}  // namespace irisfast::cpu
