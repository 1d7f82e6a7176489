// Teams of threads that each take one row: a few lanes of a warp for a short row, and a block for a
// long one.
#pragma once

#include <algorithm>
#include <bit>

#include "backends/cuda/plugin/kernels/packs.h"

namespace ferrule::cuda {

constexpr int kLargestBlock = 1024;

template <class Task>
struct ForTeams {
  Task work;
  uint32_t teams;
  /// A power of two up to the warp size, or else a whole block.
  uint32_t team_size;
};

/// Starts `teams` teams of at least `threads` threads each, or of the largest block.
template <class Task>
cudaError_t start_teams(void (*kernel)(ForTeams<Task>), const Task& work, uint32_t teams,
                        uint32_t threads, cudaStream_t stream) {
  // Small blocks spread a few rows over many multiprocessors.
  constexpr uint32_t kSharedBlock = 128;
  if (threads <= kWarp) {
    const uint32_t size = std::bit_ceil(threads);
    return start_blocks(kernel, {work, teams, size}, divide_up(teams, kSharedBlock / size),
                        kSharedBlock, stream);
  }
  const uint32_t size = std::min<uint32_t>(divide_up(threads, kWarp) * kWarp, kLargestBlock);
  return start_blocks(kernel, {work, teams, size}, teams, static_cast<int>(size), stream);
}

/// The value of the lane whose number differs from this one's in the bits of `flip`.
template <class T>
FERRULE_DEVICE T from_other_lane(T value, int flip) {
  uint32_t words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (uint32_t& word : words) word = __shfl_xor_sync(kAllLanes, word, flip);
  memcpy(&value, words, sizeof(T));
  return value;
}

/// A thread's team. A team past the last row must still take part in combine().
struct RowTeam {
  template <class Task>
  FERRULE_DEVICE explicit RowTeam(const ForTeams<Task>& task) : size(task.team_size) {
    number = size > kWarp ? blockIdx.x : thread_in_grid() >> __popc(size - 1);
    member = size > kWarp ? threadIdx.x : threadIdx.x & (size - 1);
    exists = number < task.teams;
  }

  /// Combines one value from each member, and gives them all the result.
  template <class T, class Combine>
  FERRULE_DEVICE T combine(T value, const Combine& both) const {
#pragma unroll
    for (uint32_t distance = kWarp / 2; distance > 0; distance /= 2) {
      if (distance < size) value = both(value, from_other_lane(value, distance));
    }
    if (size <= kWarp) return value;
    __shared__ T of_warps[kLargestBlock / kWarp];
    __syncthreads();  // The last call's values may still be being read.
    if (member % kWarp == 0) of_warps[member / kWarp] = value;
    __syncthreads();
    value = of_warps[0];
    for (uint32_t warp = 1; warp < size / kWarp; ++warp) value = both(value, of_warps[warp]);
    return value;
  }

  uint32_t size;
  uint32_t number;
  uint32_t member;
  bool exists;
};

/// Where a row of a span starts. Its elements are `span.inner` apart.
FERRULE_DEVICE uint32_t row_start(const Span& span, uint32_t row) {
  if (span.inner == 1) return row * span.count;
  return row / span.inner * span.count * span.inner + row % span.inner;
}

}  // namespace ferrule::cuda
