// Converts images and strips to templates on the CPU. Each call processes one block on the calling thread.
#pragma once

#include "common/gabor.h"
#include "common/unwrap.h"

namespace irisfast::cpu {

void pack_templates(const CodeShape& shape, const std::uint8_t* codes, const std::uint8_t* masks,
                    std::int64_t count, Word* out);
void unwrap_eyes(const RubberSheet& sheet, const EyeBatch& eyes, std::uint8_t* pixels, std::uint8_t* masks);
void encode_strips(const FilterBank& bank, const StripBatch& strips, Word* out);
void encode_eyes(const RubberSheet& sheet, const FilterBank& bank, const EyeBatch& eyes, Word* out);

}  // namespace irisfast::cpu
