#include "cpu/quality.h"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "bindings/arrays.h"

namespace irisfast::bindings {
namespace {

using ImageArray = py::array_t<std::uint8_t, py::array::c_style>;
using MaskArray = py::array_t<bool, py::array::c_style>;
using CircleValues = std::array<double, 3>;

// Pixel counts and offsets must fit in 32 bits.
constexpr py::ssize_t kMaxPixels = 1 << 28;
constexpr double kMaxCoordinate = 1e6;

quality::MaskedImage make_masked_image(const ImageArray& image, const MaskArray& mask) {
  require(image.ndim() == 2 && mask.ndim() == 2, "image and mask must have 2 axes, not ", image.ndim(),
          " and ", mask.ndim());
  require(image.size() > 0 && image.size() <= kMaxPixels,
          "image must be uint8 (H, W) with 1 to 2^28 pixels, not ", image.size());
  require(std::equal(image.shape(), image.shape() + 2, mask.shape()), "mask (", mask.shape(0), " x ",
          mask.shape(1), ") must have the shape of image (", image.shape(0), " x ", image.shape(1), ")");
  return {image.data(), reinterpret_cast<const std::uint8_t*>(mask.data()), static_cast<int>(image.shape(0)),
          static_cast<int>(image.shape(1))};
}

quality::Circle make_circle(const CircleValues& values) {
  require(std::ranges::all_of(values, [](double value) { return std::abs(value) <= kMaxCoordinate; }),
          "boundaries must be finite and within a million pixels of the origin, but a circle has x = ",
          values[0], ", y = ", values[1], " and radius = ", values[2]);
  return {values[0], values[1], values[2]};
}

std::array<double, 8> compute_eye_statistics(const ImageArray& image, const MaskArray& mask,
                                             const CircleValues& pupil, const CircleValues& iris) {
  const quality::MaskedImage eye = make_masked_image(image, mask);
  const quality::Circle inner = make_circle(pupil);
  const quality::Circle outer = make_circle(iris);
  const py::gil_scoped_release release;
  const quality::EyeStatistics statistics = quality::compute_eye_statistics(eye, inner, outer);
  return {statistics.usable_pixels,     statistics.annulus_pixels,    statistics.pupil_median,
          statistics.inner_iris_median, statistics.outer_iris_median, statistics.sclera_median,
          statistics.entropy,           statistics.focus_power};
}

std::array<double, 2> compute_strip_statistics(const ImageArray& image, const MaskArray& mask) {
  const quality::MaskedImage strip = make_masked_image(image, mask);
  const py::gil_scoped_release release;
  const quality::StripStatistics statistics = quality::compute_strip_statistics(strip);
  return {statistics.mean_gradient, statistics.edge_fraction};
}

}  // namespace

void bind_quality(py::module_& module) {
  module.def("compute_eye_statistics", &compute_eye_statistics, py::arg("image"), py::arg("mask"),
             py::arg("pupil"), py::arg("iris"));
  module.def("compute_strip_statistics", &compute_strip_statistics, py::arg("image"), py::arg("mask"));
}

}  // namespace irisfast::bindings
