// The stages of matching one block on a GPU. Scoring writes a distance matrix, which costs 4 bytes of traffic
// per pair against 1.5 million bit operations. The reductions then read the matrix on the device.
#pragma once

#include "cuda/session.cuh"

namespace irisfast::cuda {

// Every pointer refers to device memory. Pairs before reductions.first_column may be left unscored.
struct DeviceBlock {
  MatchConfig config;
  const Word *probes, *gallery;
  int rows, columns;
  float* distances;
  std::int64_t stride;  // the row stride of `distances`, in elements
  BlockReductions reductions;
};

void score_by_popcount(DeviceSession& session, const DeviceBlock& block);

bool fits_tensor_cores(const MatchConfig& config);
void score_by_tensor_cores(DeviceSession& session, const DeviceBlock& block, CudaAlgorithm algorithm);

void reduce_block(DeviceSession& session, const DeviceBlock& block);

}  // namespace irisfast::cuda
