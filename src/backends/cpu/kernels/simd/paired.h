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

bool survey_paired(const PairedLayout& layout, const PairedSource& b, float* row_sizes);
int64_t pack_paired_panel(const PairedLayout& layout, const PairedSource& b,
                          const float* row_scales, float* panel);
int64_t pack_paired_rows(const PairedLayout& layout, const PairedRows& rows, float* tiles);

}  // namespace ferrule::cpu::FERRULE_TARGET
