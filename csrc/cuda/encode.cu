// Unwrapping and Gabor encoding. The shared arithmetic in common/ makes the results bit-identical to the
// CPU's.
//
// Responses use dp2a, which multiplies int16 taps by pixel bytes at two products per instruction, so one
// kernel serves any preset. Each thread computes one column of the code. Its window can start at any byte, so
// it applies a funnel shift to aligned words of a padded strip, and one 8-byte load fetches four pixels with
// their four mask bytes.
#include "common/errors.h"
#include "cuda/session.cuh"

namespace irisfast::cuda {
namespace {

using PackedSum = unsigned long long;  // NOLINT(google-runtime-int): atomicAdd requires this type

// The limit on strip pixels per batch bounds the scratch memory.
constexpr std::int64_t kMaxBatchPixels = 1 << 25;
constexpr int kMaxColumns = 1024;  // the maximum number of threads in a block
constexpr int kRowsPerThread = 16;

__global__ void pack_words(CodeShape shape, const std::uint8_t* codes, const std::uint8_t* masks,
                           std::int64_t count, Word* out) {
  const std::int64_t index = get_thread_index();
  const std::int64_t array_index = index / shape.code_word_count();
  if (array_index >= 2 * count) return;
  const auto word = static_cast<int>(index % shape.code_word_count());
  out[index] = pack_word((array_index % 2 == 0 ? codes : masks) + array_index / 2 * shape.size(), shape,
                         word / shape.columns, word % shape.columns);
}

__global__ void unwrap_columns(RubberSheet sheet, EyeBatch eyes, std::uint8_t* pixels, std::uint8_t* masks) {
  const std::int64_t index = get_thread_index() / sheet.columns;
  if (index >= eyes.count) return;
  const auto column = static_cast<int>(get_thread_index() % sheet.columns);
  const auto first = static_cast<int>(blockIdx.y) * kRowsPerThread;
  const EyeBatch eye = eyes.select_image(index);
  const Ray ray = compute_ray(sheet, eye, column);
  for (int row = first; row < minimum(first + kRowsPerThread, sheet.rows); ++row) {
    const Sample sample = sample_pixel(sheet, eye, ray, sheet.radii[row]);
    const std::int64_t offset = (index * sheet.rows + row) * sheet.columns + column;
    pixels[offset] = sample.value;
    masks[offset] = sample.usable;
  }
}

// Word w of a padded row holds columns 4w - radius to 4w - radius + 3.
IRISFAST_INLINE int count_padded_words(const FilterBank& bank) {
  return (bank.width + 2 * bank.radius) / 4 + 2;
}

// Pads each row circularly. Each thread writes one word.
__global__ void pad_strips(FilterBank bank, StripBatch strips, uint2* out) {
  const auto index = static_cast<int>(get_thread_index());
  const auto row = index / count_padded_words(bank);
  if (row >= strips.count * bank.height) return;
  uint2 quad = make_uint2(0, 0);
  int x = wrap_index(4 * (index % count_padded_words(bank)) - bank.radius, bank.width);
  for (int byte = 0; byte < 4; ++byte, x = x + 1 == bank.width ? 0 : x + 1) {
    quad.x |= static_cast<unsigned>(strips.pixels[row * bank.width + x]) << 8 * byte;
    quad.y |= static_cast<unsigned>(strips.masks == nullptr || strips.masks[row * bank.width + x] != 0)
              << 8 * byte;
  }
  out[index] = quad;
}

struct GaborResponse {
  int value[2], coverage[2];
};

__device__ __forceinline__ GaborResponse compute_response(const FilterBank& bank, const FilterBand& band,
                                                          const uint2* strip, int centre) {
  const int start = centre - band.width / 2 + bank.radius;
  const int shift = 8 * (start % 4);
  const auto* quad = reinterpret_cast<const int4*>(bank.quads + band.first_quad);
  GaborResponse response{};
  for (int row = band.first_row; row < band.first_row + band.rows; ++row) {
    const uint2* words = strip + row * count_padded_words(bank) + start / 4;
    uint2 low = words[0];
#pragma unroll 4
    for (int q = 1; q <= band.quads_per_row(); ++q, quad += 2) {
      const uint2 high = words[q];
      const unsigned pixels = __funnelshift_r(low.x, high.x, shift);
      const unsigned masks = __funnelshift_r(low.y, high.y, shift);
      const int4 taps = quad[0];
      const int4 weights = quad[1];
      response.value[0] = dot_quad(taps.x, taps.y, pixels, response.value[0]);
      response.value[1] = dot_quad(taps.z, taps.w, pixels, response.value[1]);
      response.coverage[0] = dot_quad(weights.x, weights.y, masks, response.coverage[0]);
      response.coverage[1] = dot_quad(weights.z, weights.w, masks, response.coverage[1]);
      low = high;
    }
  }
  return response;
}

// A thread block encodes one strip.
__global__ void __launch_bounds__(kMaxColumns)
    encode_padded(FilterBank bank, const uint2* strips, Word* out) {
  constexpr int kCountBits = 16;
  const CodeShape& shape = bank.shape;
  const auto column = static_cast<int>(threadIdx.x);
  const bool is_active = column < shape.columns;
  // For each channel, the high bits hold the sum of the covered |responses| and the low kCountBits bits hold
  // their count.
  PackedSum* totals = get_shared_memory<PackedSum>();
  for (int channel = column; channel < shape.channel_count(); channel += static_cast<int>(blockDim.x))
    totals[channel] = 0;
  __syncthreads();

  const uint2* strip = strips + static_cast<std::size_t>(blockIdx.x) * bank.height * count_padded_words(bank);
  Word* words = out + blockIdx.x * shape.template_word_count() + column;
  MaskedWord cell{};
  for (int band_index = 0; band_index < bank.band_count(); ++band_index) {
    const FilterBand band = bank.bands[band_index];
    const GaborResponse response = compute_response(bank, band, strip, bank.centres[is_active ? column : 0]);
    const bool covered[2] = {is_active && response.coverage[0] >= band.min_coverage[0],
                             is_active && response.coverage[1] >= band.min_coverage[1]};
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      const PackedSum sum = sum_over_warp(
          covered[part] ? static_cast<PackedSum>(abs(response.value[part])) << kCountBits | 1 : 0);
      if (column % kWarpSize == 0) atomicAdd(totals + 2 * band_index + part, sum);
    }
    __syncthreads();
    const unsigned stable = bank.rules.max_amplitude > 0
                                ? test_part_stability(bank.rules, band, response.value[0], response.value[1])
                                : 3;
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      const int channel = 2 * band_index + part;
      const int weak_threshold =
          compute_weak_threshold(bank.rules, static_cast<std::int64_t>(totals[channel] >> kCountBits),
                                 static_cast<int>(totals[channel] % (1 << kCountBits)));
      cell.code |= static_cast<Word>(response.value[part] > 0) << channel % 64;
      cell.mask |= static_cast<Word>(covered[part] && abs(response.value[part]) > weak_threshold &&
                                     (stable >> part & 1) != 0)
                   << channel % 64;
    }
    if (is_active && (band_index % 32 == 31 || band_index + 1 == bank.band_count())) {
      words[band_index / 32 * shape.columns] = cell.code;
      words[band_index / 32 * shape.columns + shape.code_word_count()] = cell.mask;
      cell = {};
    }
  }
}

RubberSheet stage_on_device(DeviceSession& session, RubberSheet sheet) {
  sheet.radii = session.stage_input(sheet.radii, sheet.rows);
  return sheet;
}

EyeBatch stage_on_device(DeviceSession& session, EyeBatch eyes) {
  const std::size_t pixels = eyes.count * eyes.height * eyes.width;
  eyes.pixels = session.stage_input(eyes.pixels, pixels);
  eyes.masks = session.stage_input(eyes.masks, pixels);
  eyes.boundaries = session.stage_input(eyes.boundaries, eyes.count * 2 * eyes.point_count);
  return eyes;
}

void launch_unwrap(DeviceSession& session, const RubberSheet& sheet, const EyeBatch& eyes,
                   std::uint8_t* pixels, std::uint8_t* masks) {
  const dim3 grid(ceil_div<std::int64_t>(eyes.count * sheet.columns, kDefaultBlockSize),
                  ceil_div(sheet.rows, kRowsPerThread));
  session.launch(unwrap_columns, grid, kDefaultBlockSize, 0, sheet, eyes, pixels, masks);
}

// Encodes `count` strips in batches. `load_batch(first, size)` returns one batch in device memory.
template <class LoadBatch>
void encode_batches(DeviceSession& session, FilterBank bank, std::int64_t count, std::int64_t batch_size,
                    Word* out, LoadBatch load_batch) {
  const CodeShape& shape = bank.shape;
  if (shape.columns > kMaxColumns)
    throw InputError("the code has " + std::to_string(shape.columns) +
                     " columns, but the GPU encoder supports at most " + std::to_string(kMaxColumns) +
                     ": use the CPU");
  bank.centres = session.stage_input(bank.centres, shape.columns);
  bank.bands = session.stage_input(bank.bands, bank.band_count());
  bank.quads = session.stage_input(bank.quads, bank.quad_count);
  Word* templates = session.stage_output(out, count * shape.template_word_count());
  uint2* padded = session.allocate<uint2>(batch_size * bank.height * count_padded_words(bank));
  for (std::int64_t first = 0; first < count; first += batch_size) {
    const StripBatch strips = load_batch(first, minimum(batch_size, count - first));
    session.launch_threads(pad_strips, strips.count * bank.height * count_padded_words(bank), bank, strips,
                           padded);
    session.launch(encode_padded, static_cast<unsigned>(strips.count), round_up(shape.columns, kWarpSize),
                   shape.channel_count() * sizeof(PackedSum), bank, padded,
                   templates + first * shape.template_word_count());
  }
  session.finish();
}

std::int64_t compute_batch_size(const FilterBank& bank, std::int64_t count) {
  return minimum(count, kMaxBatchPixels / (bank.height * bank.width));
}

}  // namespace

void pack_templates(DeviceStream device_stream, const CodeShape& shape, const std::uint8_t* codes,
                    const std::uint8_t* masks, std::int64_t count, Word* out) {
  DeviceSession session(device_stream);
  const auto words = static_cast<std::int64_t>(count * shape.template_word_count());
  session.launch_threads(pack_words, words, shape, session.stage_input(codes, count * shape.size()),
                         session.stage_input(masks, count * shape.size()), count,
                         session.stage_output(out, words));
  session.finish();
}

void unwrap_eyes(DeviceStream device_stream, const RubberSheet& sheet, const EyeBatch& eyes,
                 std::uint8_t* pixels, std::uint8_t* masks) {
  DeviceSession session(device_stream);
  const std::size_t samples = eyes.count * sheet.rows * sheet.columns;
  launch_unwrap(session, stage_on_device(session, sheet), stage_on_device(session, eyes),
                session.stage_output(pixels, samples), session.stage_output(masks, samples));
  session.finish();
}

void encode_strips(DeviceStream device_stream, const FilterBank& bank, const StripBatch& strips, Word* out) {
  DeviceSession session(device_stream);
  const std::int64_t area = std::int64_t{bank.height} * bank.width;
  const std::uint8_t* pixels = session.stage_input(strips.pixels, strips.count * area);
  const std::uint8_t* masks = session.stage_input(strips.masks, strips.count * area);
  encode_batches(session, bank, strips.count, compute_batch_size(bank, strips.count), out,
                 [&](std::int64_t first, std::int64_t size) {
                   return StripBatch{pixels + first * area, masks != nullptr ? masks + first * area : nullptr,
                                     size};
                 });
}

void encode_eyes(DeviceStream device_stream, const RubberSheet& host_sheet, const FilterBank& bank,
                 const EyeBatch& host_eyes, Word* out) {
  DeviceSession session(device_stream);
  const RubberSheet sheet = stage_on_device(session, host_sheet);
  const EyeBatch eyes = stage_on_device(session, host_eyes);
  const std::int64_t batch_size = compute_batch_size(bank, eyes.count);
  const std::int64_t samples = batch_size * bank.height * bank.width;
  auto* pixels = session.allocate<std::uint8_t>(samples);
  auto* masks = session.allocate<std::uint8_t>(samples);
  encode_batches(session, bank, eyes.count, batch_size, out, [&](std::int64_t first, std::int64_t size) {
    EyeBatch eye_batch = eyes.select_image(first);
    eye_batch.count = size;
    launch_unwrap(session, sheet, eye_batch, pixels, masks);
    return StripBatch{pixels, masks, size};
  });
}

}  // namespace irisfast::cuda
