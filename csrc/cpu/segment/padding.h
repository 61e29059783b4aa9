// Crops constant borders, whose edge could be mistaken for a limbus and whose size would distort the search
// range.
#pragma once

#include "cpu/segment/plane.h"

namespace irisfast::segment {

struct CroppedImage {
  Plane<uint8_t> pixels;
  // The position of `pixels` in the original image.
  ImagePoint origin;
};

// Returns the image without its constant border, or the whole image if too little would remain.
CroppedImage crop_padding(Image image);

}  // namespace irisfast::segment
