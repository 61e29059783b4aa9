#include <span>

#include "bindings/arrays.h"
#include "cpu/isa.h"

namespace irisfast::bindings {
namespace {

// `arrays` is (z, centres, weights, scales, index, magnitude, state).
template <class Real>
struct WarpViews {
  cuda::DeviceStream device_stream;
  ArrayView<const Real> z, centres, weights, scales;
  ArrayView<const std::int64_t> index;
  ArrayView<const Real> magnitude;
  ArrayView<Real> state;
  // The rows that a CPU call computes. A GPU call computes all rows.
  ArrayView<const std::int64_t> rows;

  WarpViews(const py::tuple& arrays, py::handle row_indices, py::handle device_stream_object)
      : device_stream(parse_device_stream(device_stream_object)),
        z("z", arrays[0], {kAnySize, kAnySize}, device_stream),
        centres("centres", arrays[1], {kAnySize, kAnySize, z.size(1)}, device_stream),
        weights("weights", arrays[2], {centres.size(0), centres.size(1)}, device_stream),
        scales("scales", arrays[3], {centres.size(0), centres.size(1)}, device_stream),
        index("index", arrays[4], {z.size(0)}, device_stream),
        magnitude("magnitude", arrays[5], {z.size(0)}, device_stream),
        state("state", arrays[6], {z.size(0), 2 * centres.size(1) + z.size(1) + 1}, device_stream),
        rows("rows", row_indices, {kAnySize}, {},
             device_stream.device_index < 0 ? ArrayMode::kRequired : ArrayMode::kOptional) {
    for (const std::int64_t row : get_selected_rows()) {
      require(row >= 0 && row < z.size(0), "row ", row, " is out of range for a batch of ", z.size(0));
      require(view().has_function(row), "index[", row, "] = ", index.data()[row],
              " lies outside the table of ", centres.size(0), " functions");
    }
  }

  std::span<const std::int64_t> get_selected_rows() const {
    return {rows.data(), static_cast<std::size_t>(rows.size(0))};
  }

  RbfWarp<Real> view() const {
    return {z.size(0),      centres.size(0), centres.extent(1), z.extent(1),      z.data(),    centres.data(),
            weights.data(), scales.data(),   index.data(),      magnitude.data(), state.data()};
  }
};

template <class Real>
const cpu::WarpKernels<Real>& get_warp_kernels() {
  if constexpr (std::is_same_v<Real, float>) {
    return cpu::get_kernels().warp_float;
  } else {
    return cpu::get_kernels().warp_double;
  }
}

template <class Real>
void warp_forward(const py::tuple& arrays, py::handle shift_array, py::handle rows,
                  py::handle device_stream_object) {
  const WarpViews<Real> views(arrays, rows, device_stream_object);
  const RbfWarp<Real> warp = views.view();
  const ArrayView<Real> shift("shift", shift_array, {warp.batch_size, warp.dimension}, views.device_stream);
  dispatch(
      views.device_stream,
      [&] {
        for (const std::int64_t row : views.get_selected_rows())
          get_warp_kernels<Real>().forward(warp, row, shift.data());
      },
      [&](auto target) { cuda::warp_forward(target, warp, shift.data()); });
}

// `gradients` holds the gradients of (shift, z, centres or None, weights, scales, magnitude).
template <class Real>
void warp_backward(const py::tuple& arrays, const py::tuple& gradients, py::handle rows,
                   py::handle device_stream_object) {
  const WarpViews<Real> views(arrays, rows, device_stream_object);
  const RbfWarp<Real> warp = views.view();
  const ArrayView<const Real> shift("shift", gradients[0], {warp.batch_size, warp.dimension},
                                    views.device_stream);
  const ArrayView<Real> z("z", gradients[1], {warp.batch_size, warp.dimension}, views.device_stream);
  const ArrayView<Real> centres("centres", gradients[2],
                                {warp.function_count, warp.centre_count, warp.dimension}, views.device_stream,
                                ArrayMode::kOptional);
  const ArrayView<Real> weights("weights", gradients[3], {warp.function_count, warp.centre_count},
                                views.device_stream);
  const ArrayView<Real> scales("scales", gradients[4], {warp.function_count, warp.centre_count},
                               views.device_stream);
  const ArrayView<Real> magnitude("magnitude", gradients[5], {warp.batch_size}, views.device_stream);
  const WarpGradients<Real> out{shift.data(),   z.data(),      centres.data(),
                                weights.data(), scales.data(), magnitude.data()};
  dispatch(
      views.device_stream,
      [&] {
        std::vector<Real> scratch(warp.dimension);
        for (const std::int64_t row : views.get_selected_rows())
          get_warp_kernels<Real>().backward(warp, row, out, scratch.data());
      },
      [&](auto target) { cuda::warp_backward(target, warp, out); });
}

}  // namespace

void bind_warp(py::module_& module) {
  module.def("warp_forward_float32", warp_forward<float>, py::arg("arrays"), py::arg("shift"),
             py::arg("rows"), py::arg("device_stream"));
  module.def("warp_forward_float64", warp_forward<double>, py::arg("arrays"), py::arg("shift"),
             py::arg("rows"), py::arg("device_stream"));
  module.def("warp_backward_float32", warp_backward<float>, py::arg("arrays"), py::arg("gradients"),
             py::arg("rows"), py::arg("device_stream"));
  module.def("warp_backward_float64", warp_backward<double>, py::arg("arrays"), py::arg("gradients"),
             py::arg("rows"), py::arg("device_stream"));
}

}  // namespace irisfast::bindings
