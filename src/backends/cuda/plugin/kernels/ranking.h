// Finding and sorting the best elements of a list, with one block.
//
// An element becomes an *entry*: a 64-bit number that is larger for a better value and, among equal
// values, for a lower index. No two entries are equal, so no result depends on the order of
// threads. A *list* has a for_each() that gives each thread of the block its share of the entries.
#pragma once

#include "backends/cuda/plugin/kernels/teams.h"

namespace ferrule::cuda {

/// The most threads in a block, and so the most entries that a block sorts at a time.
constexpr uint32_t kMostRankers = 512;

inline int rankers_for(uint32_t count) {
  return static_cast<int>(std::min(divide_up(count, kWarp) * kWarp, kMostRankers));
}

/// Maps a value to an unsigned number with the same order. NaN sorts last, and the two zeros are
/// equal.
template <class T>
FERRULE_DEVICE auto order_of(T value) {
  if constexpr (std::is_same_v<T, int64_t>) {
    return static_cast<uint64_t>(value) ^ (uint64_t{1} << 63);
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<uint32_t>(value) ^ (1U << 31);
  } else {
    const auto x = static_cast<float>(value);
    const uint32_t bits = x == 0 ? 0 : __float_as_uint(x);
    return x != x ? ~0U : bits >> 31 != 0 ? ~bits : bits | 1U << 31;
  }
}

/// Makes the entries of a list of `count` elements. None is 0.
class EntryFormat {
 public:
  // The index comes straight after the value, so that a tie takes few digits to break.
  FERRULE_DEVICE explicit EntryFormat(uint32_t count) { unused_ = __clz(count); }

  FERRULE_DEVICE uint64_t entry(uint32_t order, uint32_t index) const {
    return uint64_t{order} << 32 | ~index << unused_;
  }
  FERRULE_DEVICE uint32_t index(uint64_t entry) const {
    return ~static_cast<uint32_t>(entry) >> unused_;
  }

 private:
  uint32_t unused_;
};

/// Calls visit(index, data[index * step]) for every `threads`th index from `first` up to `end`,
/// with several loads in flight.
template <class T, class Visit>
FERRULE_DEVICE void for_each_element(const T* data, uint32_t step, uint32_t first, uint32_t end,
                                     uint32_t threads, const Visit& visit) {
  constexpr uint32_t kAtOnce = 8;
  for (; first < end; first += kAtOnce * threads) {
    T values[kAtOnce];
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      const uint32_t index = first + i * threads;
      values[i] = data[(index < end ? index : first) * step];
    }
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      if (first + i * threads < end) visit(first + i * threads, values[i]);
    }
  }
}

/// Finds a threshold that between `rank` and `rank + slack` entries reach, where `rank` is from 1
/// to the length of the list. This is the radix select of Alabi, Blanchard, Gordon and Steinbach,
/// one byte at a time.
template <class List>
FERRULE_DEVICE uint64_t bound_of_best(const List& list, uint32_t rank, uint32_t slack = 0) {
  constexpr uint32_t kBins = 256;
  struct Bin {
    uint32_t digit;
    uint32_t count;
    uint32_t above;
  };
  __shared__ uint32_t counts[kBins];
  __shared__ Bin chosen;
  uint64_t bound = 0;
  for (int shift = 56;; shift -= 8) {
    for (uint32_t i = threadIdx.x; i < kBins; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    list.for_each([&](uint64_t entry) {
      const uint64_t digit = (entry ^ bound) >> shift;
      if (digit < kBins) atomicAdd(&counts[digit], 1U);
    });
    __syncthreads();
    if (threadIdx.x < kWarp) {
      constexpr uint32_t kShare = kBins / kWarp;
      const uint32_t highest = kBins - 1 - threadIdx.x * kShare;
      uint32_t own = 0;
      for (uint32_t i = 0; i < kShare; ++i) own += counts[highest - i];
      uint32_t above = 0;
      for (int flip = 1; flip < kWarp; flip *= 2) {
        const uint32_t other = __shfl_xor_sync(kAllLanes, own, flip);
        if ((threadIdx.x & flip) != 0) above += other;
        own += other;
      }
      for (uint32_t i = 0; i < kShare; ++i) {
        const uint32_t count = counts[highest - i];
        if (above < rank && rank <= above + count) chosen = {highest - i, count, above};
        above += count;
      }
    }
    __syncthreads();
    bound |= uint64_t{chosen.digit} << shift;
    rank -= chosen.above;
    if (chosen.count - rank <= slack) return bound;
  }
}

/// Counts the entries from `low` to `high`, and stores the first `room` of them, in any order.
template <class List>
FERRULE_DEVICE uint32_t collect_entries(const List& list, uint64_t low, uint64_t high, uint64_t* to,
                                        uint32_t room) {
  __shared__ uint32_t found;
  __syncthreads();  // The last call's results may still be being read.
  if (threadIdx.x == 0) found = 0;
  __syncthreads();
  list.for_each([&](uint64_t entry) {
    if (entry < low || entry > high) return;
    const uint32_t place = atomicAdd(&found, 1U);
    if (place < room) to[place] = entry;
  });
  __syncthreads();
  return found;
}

/// A rank sort, best first, of at most one entry for each thread: each thread counts the entries
/// that beat its own.
FERRULE_DEVICE void sort_entries(uint64_t* entries, uint32_t count) {
  const bool has_entry = threadIdx.x < count;
  const uint64_t own = has_entry ? entries[threadIdx.x] : 0;
  uint32_t rank = 0;
  if (has_entry) {
#pragma unroll 8
    for (uint32_t i = 0; i < count; ++i) rank += entries[i] > own;
  }
  __syncthreads();
  if (has_entry) entries[rank] = own;
  __syncthreads();
}

}  // namespace ferrule::cuda
