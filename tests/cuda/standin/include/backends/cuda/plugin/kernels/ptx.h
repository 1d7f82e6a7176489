// Takes the place of the plug-in's file of this name, and acts its instructions out as the PTX
// manual describes them.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "standin.h"

#define FERRULE_DEVICE inline
#define FERRULE_OUT_OF_LINE

namespace standin {

/// What one lane brings to an instruction of its whole warp.
using LaneWords = std::array<uint32_t, 6>;
/// Waits for the warp, and returns the words of all its lanes.
const std::array<LaneWords, 32>& share_in_warp(const LaneWords& own);
bool vote_in_block(bool holds);

char* launch_shared_memory();
/// The place holds NaN from now until this thread waits for the copy.
void start_copy(void* to, const void* from, size_t bytes, bool exists);
void commit_copies();
void wait_for_copies(size_t pending);
void note_wait_for_inputs();

void begin_block(unsigned threads, size_t shared_bytes);
void end_thread(bool starts_early);

}  // namespace standin

namespace ferrule::cuda {

using standin::commit_copies;
using standin::launch_shared_memory;

inline void wait_for_inputs() { standin::note_wait_for_inputs(); }

inline bool any_in_warp(bool holds) { return __ballot_sync(0xFFFFFFFFU, holds) != 0; }

inline bool any_in_block(bool holds) { return standin::vote_in_block(holds); }

inline void prefetch_to_l2(const void* address) { standin::expect_on_device(address, 1, 1); }

template <int kBytes>
void copy_async(void* to, const void* from, bool exists) {
  standin::start_copy(to, from, kBytes, exists);
}

template <int kPending>
void wait_for_copies() {
  standin::wait_for_copies(kPending);
}

template <bool kTransposes = false>
void load_matrices(uint32_t (&to)[4], const void* row) {
  standin::expect(reinterpret_cast<uintptr_t>(row) % 16 == 0, "a matrix's rows must be aligned");
  standin::LaneWords own{};
  std::memcpy(own.data(), row, 16);
  const auto& rows = standin::share_in_warp(own);
  const unsigned g = threadIdx.x % 32 / 4;
  const unsigned t = threadIdx.x % 4;
  for (unsigned m = 0; m < 4; ++m) {
    const auto element = [&](unsigned r) {
      return rows[8 * m + r][g / 2] >> (g % 2 * 16) & 0xFFFF;
    };
    to[m] = kTransposes ? element(2 * t) | element(2 * t + 1) << 16 : rows[8 * m + g][t];
  }
}

struct Tf32 {};

inline uint32_t rounded_to_tf32(uint32_t bits) {
  return std::isfinite(std::bit_cast<float>(bits)) ? (bits + 0x1000) & ~0x1FFFU : bits;
}

/// The sum of the products of the elements in two words.
template <class T>
float dot_of_words(uint32_t a, uint32_t b) {
  if constexpr (std::is_same_v<T, Tf32>) {
    return std::bit_cast<float>(a & ~0x1FFFU) * std::bit_cast<float>(b & ~0x1FFFU);
  } else {
    T left[2];
    T right[2];
    std::memcpy(static_cast<void*>(left), &a, sizeof a);
    std::memcpy(static_cast<void*>(right), &b, sizeof b);
    return standin::to_float(left[0]) * standin::to_float(right[0]) +
           standin::to_float(left[1]) * standin::to_float(right[1]);
  }
}

template <class T>
void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  const auto& lanes = standin::share_in_warp({a[0], a[1], a[2], a[3], b0, b1});
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned column = threadIdx.x % 4 * 2 + i % 2;
    for (unsigned word = 0; word < 8; ++word) {
      sums[i] += dot_of_words<T>(lanes[threadIdx.x % 32 / 4 * 4 + word % 4][i / 2 + word / 4 * 2],
                                 lanes[column * 4 + word % 4][4 + word / 4]);
    }
  }
}

}  // namespace ferrule::cuda
