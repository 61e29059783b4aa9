// Applies the reductions of common/reductions.h to a distance matrix on the device. Histogram updates go to
// shared memory and heaps are private to a thread, so global atomics are rare.
#include "cuda/device_block.cuh"

namespace irisfast::cuda {
namespace {

using Counter = unsigned long long;  // NOLINT(google-runtime-int): atomicAdd requires this type

constexpr int kCountingThreads = 1024;
// This many threads saturate a GPU.
constexpr int kTargetHeapCount = 1 << 18;

// Computes the histograms and hits. Each thread block processes whole rows and counts impostor pairs in
// shared memory.
__global__ void __launch_bounds__(kCountingThreads) count_pairs(DeviceBlock block) {
  const BlockReductions& outputs = block.reductions;
  auto* histograms = reinterpret_cast<Counter*>(outputs.histograms);
  unsigned* impostors = get_shared_memory<unsigned>();
  for (unsigned bin = threadIdx.x; bin < kHistogramSize; bin += blockDim.x) impostors[bin] = 0;
  __syncthreads();
  for (std::int64_t row = blockIdx.x; row < block.rows; row += gridDim.x) {
    for (std::int64_t column = outputs.first_column(row) + threadIdx.x; column < block.columns;
         column += blockDim.x) {
      const float distance = block.distances[row * block.stride + column];
      if (histograms != nullptr && outputs.is_genuine(row, column)) {
        atomicAdd(histograms + kHistogramSize + compute_bin_index(distance), Counter{1});
      } else if (histograms != nullptr) {
        atomicAdd(impostors + compute_bin_index(distance), 1U);
      }
      if (outputs.hits != nullptr && distance <= outputs.threshold && outputs.is_candidate(row, column)) {
        const Counter slot = atomicAdd(reinterpret_cast<Counter*>(outputs.hit_count), Counter{1});
        if (slot < static_cast<Counter>(outputs.hit_capacity))
          outputs.hits[slot] = outputs.make_hit(row, column, distance);
      }
    }
  }
  __syncthreads();
  for (unsigned bin = threadIdx.x; histograms != nullptr && bin < kHistogramSize; bin += blockDim.x) {
    if (impostors[bin] != 0) atomicAdd(histograms + bin, Counter{impostors[bin]});
  }
}

// Each row or column is partitioned among `shard_count` threads, each with its own heap. Adjacent threads
// read adjacent distances in both cases, so loads are coalesced.
template <bool kForProbes>
__global__ void find_neighbours(DeviceBlock block, int shard_count, NeighbourKey* heaps) {
  const BlockReductions& outputs = block.reductions;
  const int query_count = kForProbes ? block.rows : block.columns;
  const int candidate_count = kForProbes ? block.columns : block.rows;
  const std::int64_t index = get_thread_index();
  if (index >= std::int64_t{query_count} * shard_count) return;
  const std::int64_t query = kForProbes ? index / shard_count : index % query_count;
  const std::int64_t shard = kForProbes ? index % shard_count : index / query_count;
  NeighbourKey* heap = heaps + (query * shard_count + shard) * outputs.k;
  for (int i = 0; i < outputs.k; ++i) heap[i] = kNoNeighbour;
  NeighbourKey max_key = kNoNeighbour;
  for (std::int64_t candidate = shard; candidate < candidate_count; candidate += shard_count) {
    const std::int64_t row = kForProbes ? query : candidate;
    const std::int64_t column = kForProbes ? candidate : query;
    if (column < outputs.first_column(row)) continue;
    const NeighbourKey key =
        make_neighbour_key(block.distances[row * block.stride + column],
                           candidate + (kForProbes ? outputs.first_gallery : outputs.first_probe));
    if (key >= max_key || !outputs.is_candidate(row, column)) continue;
    insert_neighbour(heap, outputs.k, key);
    max_key = heap[0];
  }
}

__global__ void merge_neighbours(const NeighbourKey* heaps, int query_count, std::int64_t key_count, int k,
                                 NeighbourKey* out) {
  const std::int64_t query = get_thread_index();
  for (std::int64_t i = 0; query < query_count && i < key_count; ++i)
    insert_neighbour(out + query * k, k, heaps[query * key_count + i]);
}

template <bool kForProbes>
void reduce_neighbours(DeviceSession& session, const DeviceBlock& block, NeighbourKey* out) {
  if (out == nullptr) return;
  const int k = block.reductions.k;
  const int query_count = kForProbes ? block.rows : block.columns;
  const int candidate_count = kForProbes ? block.columns : block.rows;
  // The merge is serial, so more than sqrt(candidate_count / k) shards would cost more time than they save.
  const int shard_count =
      maximum(minimum(kTargetHeapCount / query_count, static_cast<int>(std::sqrt(candidate_count / k))), 1);
  const std::int64_t key_count = std::int64_t{shard_count} * k;
  NeighbourKey* heaps = session.allocate<NeighbourKey>(query_count * key_count);
  session.launch_threads(find_neighbours<kForProbes>, std::int64_t{query_count} * shard_count, block,
                         shard_count, heaps);
  session.launch_threads(merge_neighbours, query_count, heaps, query_count, key_count, k, out);
}

}  // namespace

void reduce_block(DeviceSession& session, const DeviceBlock& block) {
  const BlockReductions& outputs = block.reductions;
  if (outputs.histograms != nullptr || outputs.hits != nullptr) {
    session.launch(count_pairs, minimum(block.rows, 2 * session.device_info().multiprocessor_count),
                   kCountingThreads, kHistogramSize * sizeof(unsigned), block);
  }
  reduce_neighbours<true>(session, block, outputs.probe_neighbours);
  reduce_neighbours<false>(session, block, outputs.gallery_neighbours);
}

}  // namespace irisfast::cuda
