#include "cpu/segment/segment.h"

#include "cpu/segment/eye.h"
#include "cpu/segment/metrics.h"
#include "cpu/segment/padding.h"

namespace irisfast::segment {
namespace {

// A polar strip does not record its dilation. The value has only a small effect on the eyelid shapes.
constexpr float kTypicalDilation = 0.4f;

Boundaries translate_boundaries(Boundaries boundaries, ImagePoint offset) {
  for (auto* points : {&boundaries.pupil, &boundaries.limbus})
    for (ImagePoint& point : *points) point = {point.x + offset.x, point.y + offset.y};
  return boundaries;
}

Strip resample_strip(Image image) {
  const Pyramid pyramid(image);
  const float scale_x = static_cast<float>(image.width) / kFineWidth;
  const float scale_y = static_cast<float>(image.height) / kFineHeight;
  Strip strip{{kFineWidth, kFineHeight}, {kFineWidth, kFineHeight}};
  std::array<float, kFineWidth> xs, ys;
  for (int column = 0; column < kFineWidth; ++column) xs[column] = (column + 0.5f) * scale_x - 0.5f;
  for (int row = 0; row < kFineHeight; ++row) {
    ys.fill((row + 0.5f) * scale_y - 0.5f);
    pyramid.sample(xs.data(), ys.data(), kFineWidth, std::min(scale_x, scale_y), strip.levels[row]);
  }
  // Unwrapping writes 0 where the rubber sheet lies outside the image.
  std::ranges::transform(strip.levels.values, strip.valid.values.begin(),
                         [](float level) { return level > 0; });
  return strip;
}

}  // namespace

std::optional<EyeMeasurements> segment_eye(Image image, PlaneView<uint8_t> mask) {
  std::fill(mask[0], mask[mask.height], 0);
  const CroppedImage cropped = crop_padding(image);
  const std::optional<EyeHypothesis> eye = find_eye(cropped.pixels.view());
  if (!eye) return std::nullopt;

  const Pyramid pyramid(cropped.pixels.view());
  const Strip fine = unwrap_strip(pyramid, eye->compute_boundaries(), kFineWidth, kFineHeight);
  const Strip coarse = downsample_strip(fine);
  const Eyelids eyelids = find_eyelids(coarse, eye->dilation(), eye->limbus.support);
  const Plane<uint8_t> usable =
      compute_usable_mask(fine, eyelids, std::min(eye->pupil.level, eye->intensity.dark));
  const Boundaries boundaries = translate_boundaries(eye->compute_boundaries(), cropped.origin);
  rasterize_mask(usable, boundaries, mask);
  return EyeMeasurements{
      .boundaries = boundaries,
      .iris_radius = eye->limbus.contour.radius(),
      .pupil_support = eye->pupil.support,
      .pupil_uniformity = eye->pupil.uniformity,
      .limbus_support = measure_visible_support(eye->limbus.support, eyelids),
      .usable_fraction = static_cast<float>(std::ranges::count(usable.values, 1)) / usable.values.size(),
      .blur = measure_blur(pyramid, eye->pupil),
      .texture = measure_texture(coarse, usable),
      .shading_residual = measure_shading_residual(coarse, usable, eyelids.shading),
      .intensity_range = eye->intensity.range()};
}

float segment_strip(Image strip, PlaneView<uint8_t> mask) {
  const Strip fine = resample_strip(strip);
  const Strip coarse = downsample_strip(fine);
  const Plane<uint8_t> usable =
      compute_usable_mask(fine, find_eyelids(coarse, kTypicalDilation, std::nullopt), 0);
  std::vector<int> columns(mask.width);
  for (int x = 0; x < mask.width; ++x) columns[x] = static_cast<int>((x + 0.5) * kFineWidth / mask.width);
  for (int y = 0; y < mask.height; ++y) {
    const uint8_t* cells = usable[static_cast<int>((y + 0.5) * kFineHeight / mask.height)];
    std::ranges::transform(columns, mask[y], [cells](int column) { return cells[column]; });
  }
  return measure_texture(coarse, usable);
}

}  // namespace irisfast::segment
