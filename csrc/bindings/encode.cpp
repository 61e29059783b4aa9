#include "cpu/encode.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "bindings/arrays.h"

namespace irisfast::bindings {
namespace {

using ByteView = ArrayView<const std::uint8_t>;

struct OwnedRubberSheet {
  std::vector<float> radii;
  int columns;
  bool bilinear, clockwise;
  int saturation;

  RubberSheet view() const {
    require(!radii.empty() && columns > 0, "the row count (", radii.size(), ") and column count (", columns,
            ") of a strip must be positive");
    return {radii.data(), static_cast<int>(radii.size()), columns, bilinear, clockwise, saturation};
  }
};

class OwnedFilterBank {
 public:
  OwnedFilterBank(py::handle shape, int height, int width, std::vector<int> centres,
                  float min_coverage_fraction, float weak_fraction, std::array<float, 2> amplitude_range,
                  float phase_cosine)
      : centres_(std::move(centres)), min_coverage_fraction_(min_coverage_fraction) {
    bank_.shape = parse_code_shape(shape);
    bank_.height = height;
    bank_.width = width;
    bank_.rules = {weak_fraction, amplitude_range[0], amplitude_range[1], phase_cosine};
    require(std::ssize(centres_) == bank_.shape.columns &&
                std::all_of(centres_.begin(), centres_.end(), [&](int x) { return x >= 0 && x < width; }),
            "centres must hold ", bank_.shape.columns, " column indices below the strip width (", width,
            "); it holds ", centres_.size(), " values");
    require(min_coverage_fraction >= 0 && min_coverage_fraction <= 1, "min_coverage_fraction (",
            min_coverage_fraction, ") must be between 0 and 1");
  }

  // `values` is int16 (4, rows, width): the even and odd taps, then their coverage weights.
  void add_band(int first_row, py::handle values, std::array<float, 2> norms) {
    const ArrayView<const std::int16_t> taps("taps", values, {4, kAnySize, kAnySize}, {});
    FilterBand band{first_row, taps.extent(1),      taps.extent(2), static_cast<int>(quads_.size()),
                    {},        {norms[0], norms[1]}};
    require(band.rows > 0 && band.width > 0, "the row count (", band.rows, ") and width (", band.width,
            ") of taps must be positive");
    require(first_row >= 0 && std::int64_t{first_row} + band.rows <= bank_.height, "a band with first_row ",
            first_row, " and ", band.rows, " rows does not fit the strip height (", bank_.height, ")");
    const int area = band.rows * band.width;
    for (int row = 0; row < band.rows; ++row) {
      for (int first = 0; first < band.width; first += 4) {
        std::int16_t quad[4][4] = {};
        for (int tap_set = 0; tap_set < 4; ++tap_set) {
          std::copy_n(taps.data() + tap_set * area + row * band.width + first,
                      std::min(4, band.width - first), quad[tap_set]);
        }
        quads_.push_back(__builtin_bit_cast(TapQuad, quad));
      }
    }
    for (int part = 0; part < 2; ++part) {
      const std::int16_t* weights = taps.data() + (2 + part) * area;
      band.min_coverage[part] = compute_min_coverage(std::accumulate(weights, weights + area, 0));
    }
    bands_.push_back(band);
    bank_.radius = std::max(bank_.radius, band.width / 2 + 3);
  }

  FilterBank view() const {
    require(std::ssize(bands_) * 2 == bank_.shape.channel_count(), "the filter bank has ", bands_.size(),
            " bands of 2 channels, but the code has ", bank_.shape.channel_count(), " channels");
    FilterBank bank = bank_;
    bank.centres = centres_.data();
    bank.bands = bands_.data();
    bank.quads = quads_.data();
    bank.quad_count = static_cast<int>(quads_.size());
    return bank;
  }

 private:
  // Returns the smallest sum whose fraction of `total_weight`, rounded to float32, reaches
  // min_coverage_fraction_.
  int compute_min_coverage(int total_weight) const {
    int sum = std::max(static_cast<int>(static_cast<double>(min_coverage_fraction_) * total_weight) - 2, 0);
    while (sum <= total_weight &&
           static_cast<float>(static_cast<double>(sum) / total_weight) < min_coverage_fraction_)
      ++sum;
    return sum;
  }

  FilterBank bank_{};
  std::vector<int> centres_;
  std::vector<FilterBand> bands_;
  std::vector<TapQuad> quads_;
  float min_coverage_fraction_;
};

struct EyeViews {
  ByteView pixels, masks;
  ArrayView<const float> boundaries;

  EyeViews(py::handle images, py::handle usable, py::handle points, const cuda::DeviceStream& device_stream)
      : pixels("images", images, {kAnySize, kAnySize, kAnySize}, device_stream),
        masks("masks", usable, {pixels.size(0), pixels.size(1), pixels.size(2)}, device_stream,
              ArrayMode::kOptional),
        boundaries("boundaries", points, {pixels.size(0), 2, kAnySize, 2}, device_stream) {
    require(boundaries.size(2) > 0, "boundaries must have at least 1 point per contour, not 0");
  }

  EyeBatch view() const {
    return {pixels.data(),       masks.data(),     reinterpret_cast<const Point*>(boundaries.data()),
            pixels.size(0),      pixels.extent(1), pixels.extent(2),
            boundaries.extent(2)};
  }
};

ArrayView<Word> view_template_output(py::handle out, std::int64_t count, const CodeShape& shape,
                                     const cuda::DeviceStream& device_stream) {
  return {"out", out, {count, 2, shape.plane_count(), shape.columns}, device_stream};
}

void pack_templates(py::handle code_array, py::handle mask_array, py::handle out_array,
                    py::handle device_stream_object) {
  const cuda::DeviceStream device_stream = parse_device_stream(device_stream_object);
  const ByteView codes("codes", code_array, {kAnySize, kAnySize, kAnySize, kAnySize}, device_stream);
  const std::int64_t count = codes.size(0);
  const CodeShape shape = parse_code_shape(py::make_tuple(codes.size(1), codes.size(2), codes.size(3)));
  const ByteView masks("masks", mask_array, {count, shape.rows, shape.columns, shape.bits}, device_stream);
  const auto out = view_template_output(out_array, count, shape, device_stream);
  dispatch(
      device_stream, [&] { cpu::pack_templates(shape, codes.data(), masks.data(), count, out.data()); },
      [&](auto target) {
        cuda::pack_templates(target, shape, codes.data(), masks.data(), count, out.data());
      });
}

void unwrap_eyes(const OwnedRubberSheet& owned, py::handle images, py::handle masks, py::handle boundaries,
                 py::handle strip_array, py::handle usable_array, py::handle device_stream_object) {
  const cuda::DeviceStream device_stream = parse_device_stream(device_stream_object);
  const RubberSheet sheet = owned.view();
  const EyeViews views(images, masks, boundaries, device_stream);
  const EyeBatch eyes = views.view();
  const ArrayView<std::uint8_t> strips("out_strips", strip_array, {eyes.count, sheet.rows, sheet.columns},
                                       device_stream);
  const ArrayView<std::uint8_t> usable("out_masks", usable_array, {eyes.count, sheet.rows, sheet.columns},
                                       device_stream);
  dispatch(
      device_stream, [&] { cpu::unwrap_eyes(sheet, eyes, strips.data(), usable.data()); },
      [&](auto target) { cuda::unwrap_eyes(target, sheet, eyes, strips.data(), usable.data()); });
}

void encode_strips(const OwnedFilterBank& owned, py::handle strip_array, py::handle mask_array,
                   py::handle out_array, py::handle device_stream_object) {
  const cuda::DeviceStream device_stream = parse_device_stream(device_stream_object);
  const FilterBank bank = owned.view();
  const ByteView pixels("strips", strip_array, {kAnySize, bank.height, bank.width}, device_stream);
  const ByteView masks("masks", mask_array, {pixels.size(0), bank.height, bank.width}, device_stream,
                       ArrayMode::kOptional);
  const StripBatch strips{pixels.data(), masks.data(), pixels.size(0)};
  const auto out = view_template_output(out_array, strips.count, bank.shape, device_stream);
  dispatch(
      device_stream, [&] { cpu::encode_strips(bank, strips, out.data()); },
      [&](auto target) { cuda::encode_strips(target, bank, strips, out.data()); });
}

void encode_eyes(const OwnedRubberSheet& owned_sheet, const OwnedFilterBank& owned_bank, py::handle images,
                 py::handle masks, py::handle boundaries, py::handle out_array,
                 py::handle device_stream_object) {
  const cuda::DeviceStream device_stream = parse_device_stream(device_stream_object);
  const RubberSheet sheet = owned_sheet.view();
  const FilterBank bank = owned_bank.view();
  require(sheet.rows == bank.height && sheet.columns == bank.width, "the filter bank is for strips of ",
          bank.height, " x ", bank.width, ", but the rubber sheet is ", sheet.rows, " x ", sheet.columns);
  const EyeViews views(images, masks, boundaries, device_stream);
  const EyeBatch eyes = views.view();
  const auto out = view_template_output(out_array, eyes.count, bank.shape, device_stream);
  dispatch(
      device_stream, [&] { cpu::encode_eyes(sheet, bank, eyes, out.data()); },
      [&](auto target) { cuda::encode_eyes(target, sheet, bank, eyes, out.data()); });
}

}  // namespace

void bind_encode(py::module_& module) {
  py::class_<OwnedRubberSheet>(module, "RubberSheet")
      .def(py::init<std::vector<float>, int, bool, bool, int>(), py::arg("radii"), py::arg("columns"),
           py::arg("bilinear"), py::arg("clockwise"), py::arg("saturation"));
  py::class_<OwnedFilterBank>(module, "FilterBank")
      .def(py::init<py::handle, int, int, std::vector<int>, float, float, std::array<float, 2>, float>(),
           py::arg("shape"), py::arg("height"), py::arg("width"), py::arg("centres"),
           py::arg("min_coverage_fraction"), py::arg("weak_fraction"), py::arg("amplitude_range"),
           py::arg("phase_cosine"))
      .def("add_band", &OwnedFilterBank::add_band, py::arg("first_row"), py::arg("taps"), py::arg("norms"));
  module.def("pack_templates", pack_templates, py::arg("codes"), py::arg("masks"), py::arg("out"),
             py::arg("device_stream"));
  module.def("unwrap_eyes", unwrap_eyes, py::arg("sheet"), py::arg("images"), py::arg("masks"),
             py::arg("boundaries"), py::arg("out_strips"), py::arg("out_masks"), py::arg("device_stream"));
  module.def("encode_strips", encode_strips, py::arg("bank"), py::arg("strips"), py::arg("masks"),
             py::arg("out"), py::arg("device_stream"));
  module.def("encode_eyes", encode_eyes, py::arg("sheet"), py::arg("bank"), py::arg("images"),
             py::arg("masks"), py::arg("boundaries"), py::arg("out"), py::arg("device_stream"));
}

}  // namespace irisfast::bindings
