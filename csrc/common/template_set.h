// Indexes templates that are stored in several chunks as one sequence. It is for host code only.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "common/templates.h"

namespace irisfast {

class TemplateSet {
 public:
  TemplateSet(std::span<const TemplateChunk> chunks, const CodeShape& shape)
      : chunks_(chunks), template_word_count_(shape.template_word_count()) {
    for (const TemplateChunk& chunk : chunks) chunk_offsets_.push_back(chunk_offsets_.back() + chunk.count);
  }

  std::int64_t size() const { return chunk_offsets_.back(); }

  const Word* operator[](std::int64_t index) const {
    const auto chunk =
        std::upper_bound(chunk_offsets_.begin(), chunk_offsets_.end(), index) - chunk_offsets_.begin() - 1;
    return chunks_[chunk].words + (index - chunk_offsets_[chunk]) * template_word_count_;
  }

 private:
  std::span<const TemplateChunk> chunks_;
  std::size_t template_word_count_;
  std::vector<std::int64_t> chunk_offsets_{0};
};

}  // namespace irisfast
