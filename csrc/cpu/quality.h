// The pixel statistics from which encoding/quality.py computes the quality measures.
#pragma once

#include <cstdint>

namespace irisfast::quality {

// A row-major image of at least one pixel, and its mask, in which non-zero marks usable iris.
struct MaskedImage {
  const std::uint8_t* pixels;
  const std::uint8_t* mask;
  int height;
  int width;
};

struct Circle {
  double x, y, radius;
};

// A median is NaN if its region has no usable pixel.
struct EyeStatistics {
  // The number of usable pixels between the two circles.
  double usable_pixels;
  // The number of pixels between the two circles, including those outside the image.
  double annulus_pixels;
  double pupil_median;
  double inner_iris_median;
  double outer_iris_median;
  double sclera_median;
  // The entropy of the whole image, in bits.
  double entropy;
  double focus_power;  // mean squared response to a 9x9 Laplacian of Gaussian
};

// Both statistics cover the pixels whose whole 3x3 neighbourhood is usable, and are NaN if there are none.
struct StripStatistics {
  double mean_gradient;  // grey levels per pixel
  double edge_fraction;
};

EyeStatistics compute_eye_statistics(const MaskedImage& eye, Circle pupil, Circle iris);
StripStatistics compute_strip_statistics(const MaskedImage& strip);

}  // namespace irisfast::quality
