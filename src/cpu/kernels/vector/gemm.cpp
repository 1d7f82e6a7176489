#include "cpu/kernels/vector/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// Where one tile's results go, and what is added to them.
struct TileOutput {
  float* c;
  int64_t stride;
  const float* bias;
  const float* addend;
};

template <int kRows, int kVectors>
FERRULE_INLINE void multiply_tile(const GemmStrip& strip, const float* b, const TileOutput out) {
  constexpr int kWidth = kVectors * kLanes;
  constexpr int kLinesPerRow = (kWidth + 15) / 16;

  Vector sums[kRows][kVectors];
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = zero();
  }
  if (out.addend != nullptr) {
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      FERRULE_UNROLL
      for (int line = 0; line < kLinesPerRow; ++line) {
        __builtin_prefetch(out.addend + r * out.stride + line * 16);
      }
    }
  }

  // An integer, because the address may lie beyond the weights, where a prefetch is harmless.
  uintptr_t ahead = reinterpret_cast<uintptr_t>(b) + strip.prefetch_offset;
  const int64_t prefetch_step = strip.prefetch_step;
  for (int64_t segment = 0; segment < strip.segment_count; ++segment) {
    int64_t k = strip.segment_offsets[segment];
    const int64_t end = k + strip.depth;
    const auto multiply_add = [&](int step) __attribute__((always_inline)) {
      Vector weights[kVectors];
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) weights[v] = load(b + step * kWidth + v * kLanes);
      FERRULE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Vector a = splat(strip.a[r][k + step]);
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(a, weights[v], sums[r][v]);
      }
    };
    for (; k + 4 <= end; k += 4, b += 4 * kWidth, ahead += prefetch_step) {
      FERRULE_UNROLL
      for (int line = 0; line < kLinesPerRow; ++line) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        __builtin_prefetch(reinterpret_cast<const char*>(ahead + line * 64), 0, 2);
      }
      FERRULE_UNROLL
      for (int step = 0; step < 4; ++step) multiply_add(step);
    }
    for (; k < end; ++k, b += kWidth) multiply_add(0);
  }

  const auto each = [&](const auto& update) __attribute__((always_inline)) {
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) update(sums[r][v], r * out.stride, v * kLanes);
    }
  };
  if (out.bias != nullptr) {
    each([&](Vector& sum, int64_t, int64_t column) { sum += load(out.bias + column); });
  }
  if (out.addend != nullptr) {
    each([&](Vector& sum, int64_t row, int64_t column) { sum += load(out.addend + row + column); });
  }
  if (strip.activation.kind == Activation::Kind::Clip) {
    each([&](Vector& sum, int64_t, int64_t) {
      sum = clip(sum, strip.activation.alpha, strip.activation.beta);
    });
  }
  each([&](Vector& sum, int64_t row, int64_t column) { store(sum, out.c + row + column); });
}

/// `count` panels of kVectors each, from `panel` on.
template <int kRows, int kVectors>
__attribute__((flatten)) void multiply_panels(const GemmStrip& strip, const float* panel,
                                              int64_t count, TileOutput out) {
  constexpr int kWidth = kVectors * kLanes;
  for (; count > 0; --count, panel += strip.b_rows * kWidth) {
    multiply_tile<kRows, kVectors>(strip, panel + strip.b_first * kWidth, out);
    out.c += kWidth;
    if (out.bias != nullptr) out.bias += kWidth;
    if (out.addend != nullptr) out.addend += kWidth;
  }
}

using PanelKernel = void (*)(const GemmStrip&, const float*, int64_t, TileOutput);

template <int kRows = kStripRows, int kVectors = kPanelVectors>
FERRULE_INLINE PanelKernel panel_kernel(int rows, int64_t vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return panel_kernel<kRows - 1, kVectors>(rows, vectors);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return panel_kernel<kRows, kVectors - 1>(rows, vectors);
  }
  return multiply_panels<kRows, kVectors>;
}

/// The last panel, of `width` columns. If they do not fill whole vectors, a copy stands in for C.
void multiply_last_panel(const GemmStrip& strip, int64_t first, int64_t width) {
  const PanelKernel kernel = panel_kernel(strip.rows, (width + kLanes - 1) / kLanes);
  const float* panel = strip.b + first * strip.b_rows;
  const float* bias = strip.bias == nullptr ? nullptr : strip.bias + first;
  const float* addend = strip.addend == nullptr ? nullptr : strip.addend + first;
  if (width % kLanes == 0) {
    kernel(strip, panel, 1, {strip.c + first, strip.c_stride, bias, addend});
    return;
  }
  const auto widen = [&](const float* from, float* to) {
    for_each_vector(width, [&](auto part) { store(part.read(from), to + part.at); });
    return to;
  };
  float tile[kStripRows * kPanelWidth];
  float wide_bias[kPanelWidth];
  for (int r = 0; r < strip.rows && addend != nullptr; ++r) {
    widen(addend + r * strip.c_stride, tile + r * kPanelWidth);
  }
  kernel(strip, panel, 1,
         {tile, kPanelWidth, bias == nullptr ? nullptr : widen(bias, wide_bias),
          addend == nullptr ? nullptr : tile});
  for (int r = 0; r < strip.rows; ++r) {
    for_each_vector(width, [&](auto part) {
      part.write(load(tile + r * kPanelWidth + part.at), strip.c + r * strip.c_stride + first);
    });
  }
}

}  // namespace

void gemm(const GemmStrip& strip) {
  const int64_t panels = strip.columns / kPanelWidth;
  const int64_t rest = strip.columns % kPanelWidth;
  panel_kernel(strip.rows, kPanelVectors)(strip, strip.b, panels,
                                          {strip.c, strip.c_stride, strip.bias, strip.addend});
  if (rest > 0) multiply_last_panel(strip, panels * kPanelWidth, rest);

  const Epilogue epilogue(strip.activation);
  if (strip.c_stride == strip.columns) {
    epilogue.finish(strip.c, strip.rows * strip.columns);
  } else {
    for (int r = 0; r < strip.rows; ++r)
      epilogue.finish(strip.c + r * strip.c_stride, strip.columns);
  }
}

}  // namespace ferrule::cpu::FERRULE_TARGET
