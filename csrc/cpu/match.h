// Matches templates on the CPU. Each call processes one block on the calling thread.
#pragma once

#include <span>

#include "common/reductions.h"
#include "common/score.h"

namespace irisfast::cpu {

// All algorithms give identical results. Only tests and benchmarks select one explicitly.
enum class CpuAlgorithm : std::uint8_t { kAuto, kPopcount, kTransform };

// Scores every pair and reduces the distances. Returns early, with partial results, once *stop is non-zero.
void match_block(const MatchConfig& config, std::span<const TemplateChunk> probes,
                 std::span<const TemplateChunk> gallery, const BlockReductions& reductions,
                 CpuAlgorithm algorithm, const std::uint8_t* stop);

void match_pairs(const MatchConfig& config, std::span<const TemplateChunk> probes,
                 std::span<const TemplateChunk> gallery, std::span<const IndexPair> pairs, MatchResult* out);

}  // namespace irisfast::cpu
