// What the paired-product kernel and its packers share. Only AVX-512 has the registers for it.
#pragma once

#include "backends/cpu/kernels/paired.h"
#include "backends/cpu/kernels/simd/vectors.h"

#define FERRULE_HAS_PAIRED (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)

namespace ferrule::cpu::FERRULE_TARGET {

constexpr int kPairedMr = PairedLayout::kMr;
constexpr int kPairedNr = PairedLayout::kNr;
constexpr int kPairedGroup = PairedLayout::kGroup;

extern const PairedKernel kPairedGemm;

/// A last tile of under four rows would wait for its own sums, so the one before it gives up some.
struct PairedHeights {
  explicit PairedHeights(int64_t rows)
      : short_tile(rows / kPairedMr - 1),
        spare(rows > kPairedMr && rows % kPairedMr > 0 && rows % kPairedMr < 4
                  ? (kPairedMr - rows % kPairedMr) / 2
                  : 0) {}

  FERRULE_INLINE int64_t of_tile(int64_t tile) const {
    return kPairedMr - (tile == short_tile ? spare : 0);
  }
  /// Where a row lies, counting MR places for each tile.
  FERRULE_INLINE int64_t place(int64_t row) const {
    return row + (row + spare >= (short_tile + 1) * kPairedMr ? spare : 0);
  }

  int64_t short_tile;
  int64_t spare;
};

#if FERRULE_HAS_PAIRED
constexpr hn::RebindToSigned<Tag> kPairedBitsTag;

/// The nearest power of two to a positive normal number.
FERRULE_INLINE Vector nearest_power(Vector x) {
  return hn::And(x * splat(1.41421356F), splat(kInfinity));
}

/// 1 / x for a power of two.
FERRULE_INLINE Vector inverse_power(Vector x) {
  return hn::BitCast(kTag, hn::Set(kPairedBitsTag, 254 << 23) - hn::BitCast(kPairedBitsTag, x));
}

// A paired loop has about six operations a cycle to issue and no registers to spare, so these keep
// the compiler from reordering it or folding a load into each of its uses.

FERRULE_INLINE Vector ordered_load(const float* from) {
  Vector result;
  asm volatile("vmovups %1, %0" : "=v"(result.raw) : "m"(*reinterpret_cast<const __m512_u*>(from)));
  return result;
}
FERRULE_INLINE Vector ordered_splat(const float* from) {
  Vector result;
  asm volatile("vbroadcastss %1, %0" : "=v"(result.raw) : "m"(*from));
  return result;
}
FERRULE_INLINE Vector ordered_add(Vector a, Vector b) {
  Vector result;
  asm volatile("vaddps %2, %1, %0" : "=v"(result.raw) : "v"(a.raw), "v"(b.raw));
  return result;
}
FERRULE_INLINE Vector ordered_add(const float* a, Vector b) {
  Vector result;
  asm volatile("vaddps %2%{1to16%}, %1, %0" : "=v"(result.raw) : "v"(b.raw), "m"(*a));
  return result;
}
FERRULE_INLINE void ordered_accumulate(Vector& sum, Vector a, Vector b) {
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
}

FERRULE_INLINE void ordered_accumulate(Vector& sum, const float* a, Vector b) {
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(raw) : "v"(b.raw), "m"(*a));
  sum.raw = raw;
}

/// An operand that has `*from` in every lane: its address if the broadcast is to be embedded.
template <bool kEmbeds>
FERRULE_INLINE auto broadcast_operand(const float* from) {
  if constexpr (kEmbeds) {
    return from;
  } else {
    return ordered_splat(from);
  }
}
#endif

bool survey_paired(const PairedLayout& layout, const PairedSource& b, float* row_sizes);
int64_t pack_paired_panel(const PairedLayout& layout, const PairedSource& b,
                          const float* row_scales, float* panel);
int64_t pack_paired_rows(const PairedLayout& layout, const PairedRows& rows, float* tiles);

}  // namespace ferrule::cpu::FERRULE_TARGET
