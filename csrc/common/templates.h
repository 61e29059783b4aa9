// The packed template: uint64 [code, mask][plane][column]. A word holds 64 channels of one column, and
// channel = row * bits + bit. Channels past the last are zero.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "common/inline.h"

namespace irisfast {

using Word = std::uint64_t;

struct CodeShape {
  int rows, columns, bits;

  IRISFAST_INLINE int channel_count() const { return rows * bits; }
  IRISFAST_INLINE int size() const { return channel_count() * columns; }
  IRISFAST_INLINE int plane_count() const { return ceil_div(channel_count(), 64); }
  // Returns the number of words in the code, which is also the offset of the mask.
  IRISFAST_INLINE int code_word_count() const { return plane_count() * columns; }
  IRISFAST_INLINE std::size_t template_word_count() const {
    return 2 * static_cast<std::size_t>(code_word_count());
  }
};

// Templates that are contiguous in memory.
struct TemplateChunk {
  const Word* words;
  std::int64_t count;
};

// A probe index and a gallery index.
struct IndexPair {
  std::int64_t probe, gallery;
};

// A code word and its mask.
struct MaskedWord {
  Word code, mask;
};

// Loads one column of a template or of its left-right mirror image. Mirroring maps column c to W/2 - c and
// inverts the imaginary bits, which are the odd channels.
IRISFAST_INLINE MaskedWord load_masked_word(const Word* words, const CodeShape& shape, int plane, int column,
                                            bool mirrored) {
  constexpr Word kImaginaryBits = 0xAAAA'AAAA'AAAA'AAAA;
  const int mirrored_column = shape.columns / 2 - column + (column > shape.columns / 2 ? shape.columns : 0);
  const int index = plane * shape.columns + (mirrored ? mirrored_column : column);
  return {words[index] ^ (mirrored ? kImaginaryBits : 0), words[shape.code_word_count() + index]};
}

// Packs one word of a code or mask from bytes in [row][column][bit] order. Any non-zero byte is a set bit.
IRISFAST_INLINE Word pack_word(const std::uint8_t* cells, const CodeShape& shape, int plane, int column) {
  const int first = 64 * plane;
  const int count = minimum(64, shape.channel_count() - first);
  Word word = 0;
  // One multiplication gathers the four bytes of a cell into four bits.
  if (shape.bits == 4) {
    for (int channel = 0; channel < count; channel += 4) {
      std::uint32_t bytes = 0;
      memcpy(&bytes, cells + (first + channel) * shape.columns + 4 * column, 4);
      const std::uint32_t nonzero = (bytes | ((bytes & 0x7F7F7F7FU) + 0x7F7F7F7FU)) & 0x80808080U;
      word |= static_cast<Word>(nonzero * 0x00204081U >> 28) << channel;
    }
    return word;
  }
  int row = first / shape.bits;
  int bit = first % shape.bits;
  for (int channel = 0; channel < count; ++channel) {
    word |= static_cast<Word>(cells[(row * shape.columns + column) * shape.bits + bit] != 0) << channel;
    if (++bit == shape.bits) {
      bit = 0;
      ++row;
    }
  }
  return word;
}

}  // namespace irisfast
