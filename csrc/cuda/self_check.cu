// Before its first use, each GPU must reproduce the CPU's results on a small job, so that a wrong count never
// reaches an audit.
#include <algorithm>
#include <numeric>
#include <random>

#include "common/errors.h"
#include "cpu/encode.h"
#include "cpu/match.h"
#include "cuda/session.cuh"

namespace irisfast::cuda {
namespace {

template <class T>
std::vector<T> generate_random_values(std::size_t count) {
  std::mt19937_64 generator(count);
  std::vector<T> values(count);
  std::generate(values.begin(), values.end(), [&] { return static_cast<T>(generator()); });
  return values;
}

struct SelfCheckOutputs {
  std::vector<float> matrix;
  std::vector<NeighbourKey> neighbours;
  std::vector<std::int64_t> histograms = std::vector<std::int64_t>(2 * kHistogramSize);

  SelfCheckOutputs(int rows, int columns) : matrix(rows * columns), neighbours(rows, kNoNeighbour) {}
  bool operator==(const SelfCheckOutputs&) const = default;

  BlockReductions make_reductions() {
    BlockReductions outputs;
    outputs.matrix = matrix.data();
    outputs.matrix_stride = static_cast<std::int64_t>(matrix.size() / neighbours.size());
    outputs.k = 1;
    outputs.probe_neighbours = neighbours.data();
    outputs.histograms = histograms.data();
    return outputs;
  }
};

// `rows` * `columns` determines whether the tensor-core kernel or the popcount kernel is tested.
bool verify_matching(DeviceStream device_stream, Score score, int rows, int columns) {
  const MatchConfig config{{16, 256, 4}, score, -15, 15, 1024, score == Score::kNormalized};
  const auto words = generate_random_values<Word>((rows + columns) * config.shape.template_word_count());
  const TemplateChunk probes{words.data(), rows};
  const TemplateChunk gallery{&words[rows * config.shape.template_word_count()], columns};
  SelfCheckOutputs expected(rows, columns);
  SelfCheckOutputs actual(rows, columns);
  cpu::match_block(config, {&probes, 1}, {&gallery, 1}, expected.make_reductions(),
                   cpu::CpuAlgorithm::kPopcount, nullptr);
  match_block(device_stream, config, {&probes, 1}, {&gallery, 1}, actual.make_reductions(),
              CudaAlgorithm::kAuto);
  return actual == expected;
}

bool verify_encoding(DeviceStream device_stream) {
  constexpr int kSide = 32;
  const auto pixels = generate_random_values<std::uint8_t>(kSide * kSide);
  const float radii[] = {0.1F, 0.5F, 0.9F};
  const Point boundaries[] = {{19, 16}, {15, 19.5F}, {13.2F, 14}, {33, 16}, {9, 30.1F}, {2.7F, 1}};
  const RubberSheet sheet{radii, 3, kSide, true, true, 200};
  const EyeBatch eyes{pixels.data(), nullptr, boundaries, 1, kSide, kSide, 3};

  std::vector<int> centres(kSide);
  std::iota(centres.begin(), centres.end(), 0);
  const FilterBand band{0, 3, 3, 0, {6, 6}, {1, 1}};
  const TapQuad quad{{{0x0002FFFF, 0xFFFF}, {0xFFFF, 1}}, {{0x10001, 1}, {0x10001, 1}}};
  const TapQuad quads[] = {quad, quad, quad};
  const FilterBank bank{{1, kSide, 2}, 3, kSide, 4, centres.data(), &band, quads, 3, {0.2F, 0.1F, 30, 0.99F}};
  std::vector<Word> expected(bank.shape.template_word_count());
  std::vector<Word> actual(expected.size());
  cpu::encode_eyes(sheet, bank, eyes, expected.data());
  encode_eyes(device_stream, sheet, bank, eyes, actual.data());
  return actual == expected;
}

}  // namespace

void run_self_check(int device_index) {
  const DeviceStream device_stream{device_index, reinterpret_cast<std::uintptr_t>(cudaStreamPerThread)};
  const bool distances_agree = verify_matching(device_stream, Score::kHamming, 59, 35) &&
                               verify_matching(device_stream, Score::kNormalized, 33, 63) &&
                               verify_matching(device_stream, Score::kNormalized, 3, 5);
  if (!distances_agree || !verify_encoding(device_stream)) {
    throw RunError("GPU " + std::to_string(device_index) + " (" + get_device_name(device_index) +
                   ") failed its self-check: its " + (distances_agree ? "codes" : "distances") +
                   " differ from the CPU's. Use the CPU, and please report this");
  }
}

}  // namespace irisfast::cuda
