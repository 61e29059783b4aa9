#include "cpu/encode.h"

#include <algorithm>
#include <vector>

#include "cpu/isa.h"

namespace irisfast::cpu {
namespace {

// Encodes strips sequentially and reuses its buffers between them.
class StripEncoder {
 public:
  explicit StripEncoder(const FilterBank& bank)
      : bank_(bank),
        stride_(bank.width + 2 * bank.radius),
        pixels_(static_cast<std::size_t>(bank.height) * stride_ + 2 * kRowPadding),
        masks_(pixels_.size()),
        scratch_(5 * bank.shape.columns + 2 * bank.width + 4 * kRowPadding) {}

  void encode(const std::uint8_t* pixels, const std::uint8_t* masks, Word* out) {
    for (int row = 0; row < bank_.height; ++row) {
      const int offset = row * bank_.width;
      widen_row(pixels + offset, masks != nullptr ? masks + offset : nullptr, row);
    }
    std::fill_n(out, bank_.shape.template_word_count(), 0);
    const PaddedStrip strip{&pixels_[bank_.radius], &masks_[bank_.radius], stride_};
    for (int band = 0; band < bank_.band_count(); ++band) {
      get_kernels().encode_band(bank_, band, strip, scratch_.data(), out);
    }
  }

 private:
  void widen_row(const std::uint8_t* source, const std::uint8_t* usable, int row) {
    const int width = bank_.width;
    std::int16_t* pixels = &pixels_[row * stride_ + bank_.radius];
    std::int16_t* masks = &masks_[row * stride_ + bank_.radius];
    std::copy_n(source, width, pixels);
    if (usable == nullptr) {
      std::fill_n(masks, width, 1);
    } else {
      std::transform(usable, usable + width, masks, [](std::uint8_t value) { return value != 0; });
    }
    for (std::int16_t* values : {pixels, masks}) {
      for (int x = 0; x < bank_.radius; ++x) {
        values[-1 - x] = values[width - 1 - x];
        values[width + x] = values[x];
      }
    }
  }

  FilterBank bank_;
  int stride_;
  std::vector<std::int16_t> pixels_, masks_;
  std::vector<std::int32_t> scratch_;
};

}  // namespace

void pack_templates(const CodeShape& shape, const std::uint8_t* codes, const std::uint8_t* masks,
                    std::int64_t count, Word* out) {
  for (std::int64_t index = 0; index < count; ++index) {
    for (const std::uint8_t* cells : {codes + index * shape.size(), masks + index * shape.size()}) {
      for (int plane = 0; plane < shape.plane_count(); ++plane) {
        for (int column = 0; column < shape.columns; ++column)
          *out++ = pack_word(cells, shape, plane, column);
      }
    }
  }
}

void unwrap_eyes(const RubberSheet& sheet, const EyeBatch& eyes, std::uint8_t* pixels, std::uint8_t* masks) {
  // The local copy stays in registers, whereas byte stores could alias `sheet`.
  const RubberSheet local_sheet = sheet;
  std::vector<Ray> storage(local_sheet.columns);
  Ray* rays = storage.data();
  for (std::int64_t index = 0; index < eyes.count; ++index) {
    const EyeBatch eye = eyes.select_image(index);
    for (int column = 0; column < local_sheet.columns; ++column)
      rays[column] = compute_ray(local_sheet, eye, column);
    for (int row = 0; row < local_sheet.rows; ++row) {
      const float radius = local_sheet.radii[row];
      for (int column = 0; column < local_sheet.columns; ++column) {
        const Sample sample = sample_pixel(local_sheet, eye, rays[column], radius);
        *pixels++ = sample.value;
        *masks++ = sample.usable;
      }
    }
  }
}

void encode_strips(const FilterBank& bank, const StripBatch& strips, Word* out) {
  StripEncoder encoder(bank);
  for (std::int64_t index = 0; index < strips.count; ++index) {
    const std::int64_t offset = index * bank.height * bank.width;
    encoder.encode(strips.pixels + offset, strips.masks != nullptr ? strips.masks + offset : nullptr,
                   out + index * bank.shape.template_word_count());
  }
}

void encode_eyes(const RubberSheet& sheet, const FilterBank& bank, const EyeBatch& eyes, Word* out) {
  StripEncoder encoder(bank);
  std::vector<std::uint8_t> pixels(static_cast<std::size_t>(bank.height) * bank.width);
  std::vector<std::uint8_t> masks(pixels.size());
  for (std::int64_t index = 0; index < eyes.count; ++index) {
    unwrap_eyes(sheet, eyes.select_image(index), pixels.data(), masks.data());
    encoder.encode(pixels.data(), masks.data(), out + index * bank.shape.template_word_count());
  }
}

}  // namespace irisfast::cpu
