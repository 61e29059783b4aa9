// The interface of the CUDA back end. It is plain C++ and needs no CUDA header.
//
// Each function mirrors its CPU counterpart, and each array may be in host or device memory. Work is enqueued
// on the given stream, and a function synchronizes only if it copies a result to the host.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "common/gabor.h"
#include "common/reductions.h"
#include "common/score.h"
#include "common/unwrap.h"
#include "common/warp.h"

namespace irisfast::cuda {

#ifdef IRISFAST_WITH_CUDA
constexpr bool kBuilt = true;
#else
// CUDA functions are then referenced only in discarded `if constexpr` branches.
constexpr bool kBuilt = false;
#endif

struct DeviceStream {
  int device_index = -1;  // -1 selects the CPU
  std::uintptr_t stream = 0;
};

// Returns the number of usable GPUs. If it is 0, `reason` is set to the cause.
int count_devices(std::string& reason);
std::string get_device_name(int device_index);

void pack_templates(DeviceStream device_stream, const CodeShape& shape, const std::uint8_t* codes,
                    const std::uint8_t* masks, std::int64_t count, Word* out);
void unwrap_eyes(DeviceStream device_stream, const RubberSheet& sheet, const EyeBatch& eyes,
                 std::uint8_t* pixels, std::uint8_t* masks);
void encode_strips(DeviceStream device_stream, const FilterBank& bank, const StripBatch& strips, Word* out);
void encode_eyes(DeviceStream device_stream, const RubberSheet& sheet, const FilterBank& bank,
                 const EyeBatch& eyes, Word* out);

// All algorithms give identical results. Only tests and benchmarks select one explicitly.
enum class CudaAlgorithm : std::uint8_t { kAuto, kPopcount, kBitMma, kByteMma, kWarpgroupMma };

void match_block(DeviceStream device_stream, const MatchConfig& config, std::span<const TemplateChunk> probes,
                 std::span<const TemplateChunk> gallery, const BlockReductions& reductions,
                 CudaAlgorithm algorithm);
// `pairs` must be in host memory.
void match_pairs(DeviceStream device_stream, const MatchConfig& config, std::span<const TemplateChunk> probes,
                 std::span<const TemplateChunk> gallery, std::span<const IndexPair> pairs, MatchResult* out);

// warp_backward zeroes the gradients before it accumulates them.
template <class Real>
void warp_forward(DeviceStream device_stream, const RbfWarp<Real>& warp, Real* shift);
template <class Real>
void warp_backward(DeviceStream device_stream, const RbfWarp<Real>& warp, const WarpGradients<Real>& out);

}  // namespace irisfast::cuda
