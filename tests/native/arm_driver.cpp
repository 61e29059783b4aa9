// Runs the NEON kernels for test_neon.py, which has no Arm Python interpreter to import the extension into.
//
//   arm_driver match ALGORITHM ROWS COLUMNS BITS SCORE MIN_SHIFT MAX_SHIFT MIN_BITS MIRROR PROBES GALLERY
//       Reads packed templates from stdin and writes float32 distances to stdout.
//   arm_driver others
//       Fails unless the Gabor and warp kernels agree with the portable kernels.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "cpu/encode.h"
#include "cpu/isa.h"
#include "cpu/match.h"

using namespace irisfast;

namespace {

bool run_matching(const std::vector<int>& arguments) {
  const MatchConfig config{{arguments[1], arguments[2], arguments[3]},
                           static_cast<Score>(arguments[4]),
                           arguments[5],
                           arguments[6],
                           arguments[7],
                           arguments[8] != 0};
  const std::size_t size = config.shape.template_word_count();
  std::vector<Word> words((arguments[9] + arguments[10]) * size);
  if (std::fread(words.data(), sizeof(Word), words.size(), stdin) != words.size()) return false;
  const TemplateChunk probes{words.data(), arguments[9]};
  const TemplateChunk gallery{&words[arguments[9] * size], arguments[10]};
  std::vector<float> distances(arguments[9] * arguments[10]);
  BlockReductions reductions;
  reductions.matrix = distances.data();
  reductions.matrix_stride = arguments[10];
  cpu::select_isa("neon");
  cpu::match_block(config, {&probes, 1}, {&gallery, 1}, reductions,
                   static_cast<cpu::CpuAlgorithm>(arguments[0]), nullptr);
  return std::fwrite(distances.data(), sizeof(float), distances.size(), stdout) == distances.size();
}

std::vector<Word> encode_test_strip(const char* isa) {
  constexpr int kWidth = 75;
  constexpr int kHeight = 3;
  std::mt19937 random(1);
  std::vector<std::uint8_t> pixels(kWidth * kHeight);
  std::vector<std::uint8_t> masks(pixels.size());
  std::generate(pixels.begin(), pixels.end(), random);
  std::generate(masks.begin(), masks.end(), [&] { return random() % 9; });
  std::vector<int> centres(kWidth);
  std::iota(centres.begin(), centres.end(), 0);
  std::vector<TapQuad> quads(2 * kHeight, {{}, {{0x10002, 0x30001}, {0x20001, 0x10001}}});
  for (TapQuad& quad : quads) {
    for (auto& part : quad.taps) std::generate_n(part, 2, random);
  }
  const FilterBand band{0, kHeight, 7, 0, {35, 25}, {3e4, 3e4}};
  const FilterBank bank{{1, kWidth, 2},      kHeight, kWidth, 6, centres.data(), &band, quads.data(), 6,
                        {0.3F, 1, 60, 0.99F}};
  std::vector<Word> words(bank.shape.template_word_count());
  cpu::select_isa(isa);
  cpu::encode_strips(bank, {pixels.data(), masks.data(), 1}, words.data());
  return words;
}

std::vector<float> run_test_warp(const cpu::KernelTable& kernels) {
  constexpr int kCentres = 5;
  constexpr int kSize = 37;
  std::vector<float> values((kCentres + 1) * kSize);
  std::vector<float> state(2 * kCentres + kSize + 1);
  std::vector<float> shift(kSize);
  std::generate(values.begin(), values.end(), [x = 0.0F]() mutable { return std::sin(++x); });
  const float* z = values.data();
  const std::int64_t index = 0;
  kernels.warp_float.forward({1, 1, kCentres, kSize, z, z + kSize, z, z, &index, z, state.data()}, 0,
                             shift.data());
  return shift;
}

}  // namespace

int main(int count, char** arguments) {
  if (std::string(arguments[1]) == "others") {
    return encode_test_strip("neon") == encode_test_strip("portable") &&
                   run_test_warp(cpu::kNeon) == run_test_warp(cpu::kPortable)
               ? 0
               : 1;
  }
  std::vector<int> numbers;
  for (int i = 2; i < count; ++i) numbers.push_back(std::stoi(arguments[i]));
  return run_matching(numbers) ? 0 : 1;
}
