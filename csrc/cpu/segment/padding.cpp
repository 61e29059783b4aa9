#include "cpu/segment/padding.h"

namespace irisfast::segment {
namespace {

// This tolerance, in grey levels, allows for compression artefacts in a constant border.
constexpr int kConstantTolerance = 2;
constexpr int kMinContentSide = 32;

struct Box {
  int left, top, right, bottom;  // right and bottom are exclusive
};

bool is_constant(Image image, Box box) {
  const int first = image[box.top][box.left];
  for (int y = box.top; y < box.bottom; ++y) {
    const auto differs = [first](int level) { return std::abs(level - first) > kConstantTolerance; };
    if (std::any_of(image[y] + box.left, image[y] + box.right, differs)) return false;
  }
  return true;
}

// Removes one constant row or column at a time from any side, because borders of different levels may be
// nested.
Box find_content_box(Image image) {
  Box box{0, 0, image.width, image.height};
  while (std::min(box.right - box.left, box.bottom - box.top) >= kMinContentSide) {
    const auto [left, top, right, bottom] = box;
    if (is_constant(image, {left, top, right, top + 1}))
      ++box.top;
    else if (is_constant(image, {left, bottom - 1, right, bottom}))
      --box.bottom;
    else if (is_constant(image, {left, top, left + 1, bottom}))
      ++box.left;
    else if (is_constant(image, {right - 1, top, right, bottom}))
      --box.right;
    else
      return box;
  }
  return {0, 0, image.width, image.height};
}

}  // namespace

CroppedImage crop_padding(Image image) {
  const Box box = find_content_box(image);
  Plane<uint8_t> pixels(box.right - box.left, box.bottom - box.top);
  for (int y = 0; y < pixels.height; ++y) std::copy_n(image[box.top + y] + box.left, pixels.width, pixels[y]);
  return {std::move(pixels), {static_cast<float>(box.left), static_cast<float>(box.top)}};
}

}  // namespace irisfast::segment
