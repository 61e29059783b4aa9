// An image pyramid, which makes the cost of each stage independent of the size of the iris.
#pragma once

#include "cpu/segment/plane.h"

namespace irisfast::segment {

// Returns the means of 2x2 pixel blocks. An odd last row or column is dropped.
Plane<uint8_t> downsample(Image image);

class Pyramid {
 public:
  // The image must be at least 2x2, and outlive the pyramid.
  explicit Pyramid(Image image);

  int level_count() const { return static_cast<int>(downsampled_.size()) + 1; }
  Image level(int index) const { return index == 0 ? image_ : downsampled_[index - 1].view(); }
  // Generators resize images to a square. The tolerance allows for rows that were cropped as padding.
  bool is_square() const { return std::abs(image_.width - image_.height) <= image_.width / 16; }

  // Samples bilinearly at full-resolution coordinates, from the coarsest level whose pixels are no larger
  // than `spacing`. Coordinates outside the image are clamped to its border.
  void sample(const float* xs, const float* ys, int count, float spacing, float* out) const;

 private:
  Image image_;
  std::vector<Plane<uint8_t>> downsampled_;
};

}  // namespace irisfast::segment
