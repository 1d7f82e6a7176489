// Reading the panels of an NBitsLayout.
#pragma once

#include "backends/cpu/kernels/nbits.h"
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {

/// NR in vectors.
constexpr int kNBitsVectors = 4;

/// Prefetches further along a panel. Going past its end is harmless.
FERRULE_INLINE void prefetch_weights(const uint8_t* at, int64_t bytes) {
  constexpr uintptr_t kAhead = 8192;
  for (int64_t line = 0; !HWY_ARCH_WASM && line < bytes; line += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(at) + kAhead + line));
  }
}

template <class T>
FERRULE_INLINE Vector load_promoted(const uint8_t* row, int64_t column) {
  return hn::PromoteTo(kTag,
                       hn::LoadU(hn::Rebind<T, Tag>(), reinterpret_cast<const T*>(row) + column));
}

FERRULE_INLINE Vector load_block_numbers(NBitsNumbers type, const uint8_t* row, int64_t column) {
  if (type == NBitsNumbers::Float32) return load(reinterpret_cast<const float*>(row) + column);
  if (type == NBitsNumbers::Float16) return load_promoted<hwy::float16_t>(row, column);
  return load_promoted<hwy::bfloat16_t>(row, column);
}

/// Where the rows of one block lie, in a panel of `width` columns.
template <int kBits>
struct NBitsBlock {
  static constexpr int kPerByte = 8 / kBits;

  FERRULE_INLINE NBitsBlock(const NBitsLayout& layout, const uint8_t* panel, int64_t width,
                            int64_t index)
      : has_high_zeros(index % kPerByte == 1) {
    const bool has_quantized_zeros = layout.zeros == NBitsNumbers::Quantized;
    const int64_t size = layout.zero_bytes + layout.scale_bytes + layout.weight_bytes;
    start = panel + (index * size + (has_quantized_zeros ? index / kPerByte : 0)) * width;
    zeros = start - index % kPerByte * size * width;
    scales = start + (has_quantized_zeros ? 1 : layout.zero_bytes) * width;
    weights = scales + layout.scale_bytes * width;
  }

  FERRULE_INLINE auto quantized_zeros(int64_t column) const {
    const hn::RebindToSigned<Tag> whole;
    auto quantized = hn::PromoteTo(whole, hn::LoadU(hn::Rebind<uint8_t, Tag>(), zeros + column));
    if (has_high_zeros) quantized = hn::ShiftRight<4>(quantized);
    return hn::And(quantized, hn::Set(whole, (1 << kBits) - 1));
  }

  bool has_high_zeros;
  const uint8_t* start;  ///< Zero points that are floats lie here.
  const uint8_t* zeros;  ///< Those that are quantized.
  const uint8_t* scales;
  const uint8_t* weights;
};

}  // namespace ferrule::cpu::FERRULE_TARGET
