#include "cpu/segment/segment.h"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <utility>

#include "bindings/arrays.h"

namespace irisfast::bindings {
namespace {

using segment::EyeMeasurements;
using GreyArray = py::array_t<uint8_t, py::array::c_style>;

// Coordinates must be exact in single precision.
constexpr py::ssize_t kMaxSide = 1 << 20;

// Calls kernel(image, mask) without the GIL, and returns its result and the mask.
template <class Kernel>
auto run_with_mask(const GreyArray& image, Kernel kernel) {
  require(image.ndim() == 2, "image must have 2 axes, not ", image.ndim());
  require(
      std::min(image.shape(0), image.shape(1)) >= 2 && std::max(image.shape(0), image.shape(1)) <= kMaxSide,
      "the height (", image.shape(0), ") and width (", image.shape(1),
      ") of image must be from 2 to 2^20 pixels");
  const int height = image.shape(0);
  const int width = image.shape(1);
  py::array_t<bool> mask({height, width});
  const segment::Image pixels{image.data(), width, height};
  const segment::PlaneView<uint8_t> usable{reinterpret_cast<uint8_t*>(mask.mutable_data()), width, height};
  auto result = [&] {
    const py::gil_scoped_release release;
    return kernel(pixels, usable);
  }();
  return std::pair{std::move(result), std::move(mask)};
}

py::array_t<float> copy_boundaries(const EyeMeasurements& measurements) {
  py::array_t<float> result({2, segment::kRayCount, 2});
  float* out = result.mutable_data();
  for (const auto* points : {&measurements.boundaries.pupil, &measurements.boundaries.limbus}) {
    for (const auto [x, y] : *points) {
      *out++ = x;
      *out++ = y;
    }
  }
  return result;
}

}  // namespace

void bind_segment(py::module_& module) {
  py::class_<EyeMeasurements>(module, "EyeMeasurements")
      .def_property_readonly("boundaries", &copy_boundaries)
      .def_readonly("iris_radius", &EyeMeasurements::iris_radius)
      .def_readonly("pupil_support", &EyeMeasurements::pupil_support)
      .def_readonly("pupil_uniformity", &EyeMeasurements::pupil_uniformity)
      .def_readonly("limbus_support", &EyeMeasurements::limbus_support)
      .def_readonly("usable_fraction", &EyeMeasurements::usable_fraction)
      .def_readonly("blur", &EyeMeasurements::blur)
      .def_readonly("texture", &EyeMeasurements::texture)
      .def_readonly("shading_residual", &EyeMeasurements::shading_residual)
      .def_readonly("intensity_range", &EyeMeasurements::intensity_range);
  module.def(
      "segment_eye", [](const GreyArray& image) { return run_with_mask(image, segment::segment_eye); },
      py::arg("image"));
  module.def(
      "segment_strip", [](const GreyArray& strip) { return run_with_mask(strip, segment::segment_strip); },
      py::arg("strip"));
}

}  // namespace irisfast::bindings
