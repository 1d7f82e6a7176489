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

bool survey_paired(const PairedLayout& layout, const PairedSource& b, float* row_sizes);
int64_t pack_paired_panel(const PairedLayout& layout, const PairedSource& b,
                          const float* row_scales, float* panel);
int64_t pack_paired_rows(const PairedLayout& layout, const PairedRows& rows, float* tiles);

}  // namespace ferrule::cpu::FERRULE_TARGET
