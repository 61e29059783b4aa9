#include "cpu/match.h"

#include <pybind11/stl.h>

#include <span>
#include <variant>

#include "bindings/arrays.h"

namespace irisfast::bindings {
namespace {

MatchConfig make_match_config(py::handle shape, Score score, int min_shift, int max_shift, int min_bits,
                              bool mirror) {
  const MatchConfig config{parse_code_shape(shape), score, min_shift, max_shift, min_bits, mirror};
  const int columns = config.shape.columns;

  require(min_bits > 0, "min_bits (", min_bits, ") must be positive");
  require(min_shift <= 0 && 0 <= max_shift, "the range from min_shift (", min_shift, ") to max_shift (",
          max_shift, ") must include 0");
  require(-columns < min_shift && max_shift < columns + min_shift, "the range from min_shift (", min_shift,
          ") to max_shift (", max_shift, ") must not hold more shifts than the code has columns (", columns,
          ")");
  return config;
}

// Views of a list of arrays of packed templates.
class TemplateChunkViews {
 public:
  TemplateChunkViews(const py::list& arrays, const CodeShape& shape,
                     const cuda::DeviceStream& device_stream) {
    for (const py::handle array : arrays) {
      const auto& view = views_.emplace_back(
          "templates", array, std::vector<std::int64_t>{kAnySize, 2, shape.plane_count(), shape.columns},
          device_stream);
      chunks.push_back({view.data(), view.size(0)});
      count += view.size(0);
    }
  }

  std::vector<TemplateChunk> chunks;
  std::int64_t count = 0;

 private:
  std::vector<ArrayView<const Word>> views_;
};

// An algorithm to force on one back end, or none.
using ForcedAlgorithm = std::variant<std::monostate, cpu::CpuAlgorithm, cuda::CudaAlgorithm>;

// Returns the forced algorithm if it belongs to the back end of `Algorithm`, and kAuto otherwise.
template <class Algorithm>
Algorithm resolve_algorithm(const ForcedAlgorithm& forced) {
  const auto* algorithm = std::get_if<Algorithm>(&forced);
  return algorithm != nullptr ? *algorithm : Algorithm::kAuto;
}

// `block` has the fields of BlockReductions as attributes. Returns the number of hits, which may exceed the
// number that were stored.
std::int64_t match_block(const MatchConfig& config, const py::list& probe_arrays,
                         const py::list& gallery_arrays, py::handle block, py::handle device_stream_object,
                         const ForcedAlgorithm& algorithm, py::handle stop_array) {
  const cuda::DeviceStream device_stream = parse_device_stream(device_stream_object);
  const TemplateChunkViews probes(probe_arrays, config.shape, device_stream);
  const TemplateChunkViews gallery(gallery_arrays, config.shape, device_stream);
  const int k = block.attr("k").cast<int>();
  const ArrayView<const std::int32_t> probe_labels("probe_labels", block.attr("probe_labels"), {probes.count},
                                                   device_stream, ArrayMode::kOptional);
  const ArrayView<const std::int32_t> gallery_labels("gallery_labels", block.attr("gallery_labels"),
                                                     {gallery.count}, device_stream, ArrayMode::kOptional);
  const ArrayView<float> matrix("matrix", block.attr("matrix"), {probes.count, gallery.count}, device_stream,
                                ArrayMode::kOptionalStridedRows);
  const ArrayView<NeighbourKey> probe_neighbours("probe_neighbours", block.attr("probe_neighbours"),
                                                 {probes.count, k}, device_stream, ArrayMode::kOptional);
  const ArrayView<NeighbourKey> gallery_neighbours("gallery_neighbours", block.attr("gallery_neighbours"),
                                                   {gallery.count, k}, device_stream, ArrayMode::kOptional);
  const ArrayView<std::int64_t> histograms("histograms", block.attr("histograms"), {2, kHistogramSize},
                                           device_stream, ArrayMode::kOptional);
  const ArrayView<Hit> hits("hits", block.attr("hits"), {kAnySize}, device_stream, ArrayMode::kOptional);
  const ArrayView<const std::uint8_t> stop("stop", stop_array, {1}, {});
  require((probe_labels.data() == nullptr) == (gallery_labels.data() == nullptr),
          "probe_labels and gallery_labels must both be arrays or both be None");
  require(k > 0 || (probe_neighbours.data() == nullptr && gallery_neighbours.data() == nullptr), "k (", k,
          ") must be positive if neighbours are requested");

  std::int64_t hit_count = 0;
  const BlockReductions reductions{
      .first_probe = block.attr("first_probe").cast<std::int64_t>(),
      .first_gallery = block.attr("first_gallery").cast<std::int64_t>(),
      .triangle = block.attr("triangle").cast<bool>(),
      .probe_labels = probe_labels.data(),
      .gallery_labels = gallery_labels.data(),
      .impostors_only = block.attr("impostors_only").cast<bool>(),
      .matrix = matrix.data(),
      .matrix_stride = matrix.row_stride(),
      .k = k,
      .probe_neighbours = probe_neighbours.data(),
      .gallery_neighbours = gallery_neighbours.data(),
      .histograms = histograms.data(),
      .threshold = block.attr("threshold").cast<float>(),
      .hits = hits.data(),
      .hit_capacity = hits.size(0),
      .hit_count = &hit_count,
  };
  dispatch(
      device_stream,
      [&] {
        cpu::match_block(config, probes.chunks, gallery.chunks, reductions,
                         resolve_algorithm<cpu::CpuAlgorithm>(algorithm), stop.data());
      },
      [&](auto target) {
        cuda::match_block(target, config, probes.chunks, gallery.chunks, reductions,
                          resolve_algorithm<cuda::CudaAlgorithm>(algorithm));
      });
  return hit_count;
}

void match_pairs(const MatchConfig& config, const py::list& probe_arrays, const py::list& gallery_arrays,
                 py::handle pair_array, py::handle out_array, py::handle device_stream_object) {
  const cuda::DeviceStream device_stream = parse_device_stream(device_stream_object);
  const TemplateChunkViews probes(probe_arrays, config.shape, device_stream);
  const TemplateChunkViews gallery(gallery_arrays, config.shape, device_stream);
  const ArrayView<const std::int64_t> indices("pairs", pair_array, {kAnySize, 2}, {});
  const ArrayView<MatchResult> out("out", out_array, {indices.size(0)}, {});
  const std::span pairs(reinterpret_cast<const IndexPair*>(indices.data()),
                        static_cast<std::size_t>(indices.size(0)));
  for (const IndexPair& pair : pairs) {
    require(pair.probe >= 0 && pair.probe < probes.count && pair.gallery >= 0 && pair.gallery < gallery.count,
            "the pair (", pair.probe, ", ", pair.gallery, ") is out of range for ", probes.count,
            " probes and ", gallery.count, " gallery templates");
  }
  dispatch(
      device_stream, [&] { cpu::match_pairs(config, probes.chunks, gallery.chunks, pairs, out.data()); },
      [&](auto target) {
        cuda::match_pairs(target, config, probes.chunks, gallery.chunks, pairs, out.data());
      });
}

}  // namespace

void bind_match(py::module_& module) {
  module.attr("BIN_COUNT") = kBinCount;
  py::enum_<Score>(module, "ScoreKind")
      .value("HAMMING", Score::kHamming)
      .value("NORMALIZED", Score::kNormalized)
      .value("OPEN_IRIS", Score::kOpenIris)
      .value("OSIRIS", Score::kOsiris);
  py::enum_<cpu::CpuAlgorithm>(module, "CpuAlgorithm")
      .value("POPCOUNT", cpu::CpuAlgorithm::kPopcount)
      .value("TRANSFORM", cpu::CpuAlgorithm::kTransform);
  py::enum_<cuda::CudaAlgorithm>(module, "CudaAlgorithm")
      .value("POPCOUNT", cuda::CudaAlgorithm::kPopcount)
      .value("BIT_MMA", cuda::CudaAlgorithm::kBitMma)
      .value("BYTE_MMA", cuda::CudaAlgorithm::kByteMma)
      .value("WARPGROUP_MMA", cuda::CudaAlgorithm::kWarpgroupMma);
  py::class_<MatchConfig>(module, "NativeMatchConfig")
      .def(py::init(&make_match_config), py::arg("shape"), py::arg("score"), py::arg("min_shift"),
           py::arg("max_shift"), py::arg("min_bits"), py::arg("mirror"));
  module.def("match_block", match_block, py::arg("config"), py::arg("probes"), py::arg("gallery"),
             py::arg("block"), py::arg("device_stream"), py::arg("algorithm"), py::arg("stop"));
  module.def("match_pairs", match_pairs, py::arg("config"), py::arg("probes"), py::arg("gallery"),
             py::arg("pairs"), py::arg("out"), py::arg("device_stream"));
}

}  // namespace irisfast::bindings
