// Direct convolution of a picture's planes, with a filter in each lane. Neighbouring outputs read
// the same row at fixed offsets, so a tile needs one pointer, and can be far taller than a GEMM's.
#include "backends/cpu/kernels/simd/gemm.h"
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// A tile has one, two or three times this many sums.
constexpr int kStemSums = kRegisters / 4;
static_assert(kStemSums <= StemRow::kPixelMultiple);

template <int kStride, int kVectors, int kPixels>
__attribute__((flatten)) void convolve_stem_tiles(const StemRow& row, int64_t filter, int64_t pixel,
                                                  int64_t end) {
  const int64_t panel = filter / kFp32Nr * kFp32Nr;
  const int64_t width = smaller(kFp32Nr, (row.filters - panel + kLanes - 1) / kLanes * kLanes);
  const int64_t last = (kVectors - 1) * kLanes;
  const int64_t rest = smaller(kLanes, row.filters - filter - last);
  const int64_t step = row.output_step;
  const Epilogue epilogue(row.activation);
  float biases[kVectors * kLanes] = {};
  if (row.bias != nullptr) std::memcpy(biases, row.bias + filter, (last + rest) * sizeof(float));
  for (; pixel < end; pixel += kPixels) {
    Vector sums[kPixels][kVectors];
    const auto each = [&](const auto& visit) __attribute__((always_inline)) {
      FERRULE_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) visit(sums[p][v], p, v);
      }
    };
    each([](Vector& sum, int, int) { sum = zero(); });
    float* out = row.output + pixel * step + filter;
    if constexpr (kLanes == 16) {
      const float* line = out;
      each([&](Vector&, int, int v) {
        __builtin_prefetch(line + v * kLanes);
        if (v + 1 == kVectors) line = opaque(line + step);
      });
    }
    for (int64_t plane = 0; filter == 0 && plane < row.planes; ++plane) {
      const float* ahead = row.ahead + plane * row.plane_step + pixel * row.ahead_floats;
      for (int64_t at = 0; at < kPixels * row.ahead_floats; at += 16)
        __builtin_prefetch(ahead + at, 0, 2);
    }
    const float* const corner = row.input + pixel * kStride;
    const float* weight = row.weights + panel * row.depth + filter - panel;
    const int32_t* offset = row.offsets;
    const int32_t* const offsets_end = offset + row.depth;
    do {
      const float* x = opaque(corner + *offset);
      Vector weights[kVectors];
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) weights[v] = load(weight + v * kLanes);
      each([&](Vector& sum, int p, int v) {
        kVectors == 1 ? accumulate_scalar(sum, x + p * kStride, weights[0])
                      : accumulate(sum, splat(x[p * kStride]), weights[v]);
      });
      weight += width;
    } while (++offset != offsets_end);

    each([&](Vector& sum, int, int v) { sum += load(biases + v * kLanes); });
    if (epilogue.clips) each([&](Vector& sum, int, int) { sum = epilogue(sum); });
    // The pixels past the end go where the last one then replaces them. Branches here would make
    // the compiler spill the sums in the loop above.
    const auto write = [&](auto part) __attribute__((always_inline)) {
      FERRULE_UNROLL
      for (int p = kPixels - 1; p >= 0; --p) {
        float* to =
            out + (p > kPixels - kStemSums / kVectors ? smaller(p, end - pixel - 1) : p) * step;
        FERRULE_UNROLL
        for (int v = 0; v + 1 < kVectors; ++v) store(sums[p][v], to + v * kLanes);
        part.write(sums[p][kVectors - 1], to);
      }
    };
    rest == kLanes&& kLanes < 16 ? write(Whole{last}) : write(Partial{last, rest});
  }
}

template <int kStride, int kVectors>
void convolve_stem_filters(const StemRow& row, int64_t filter) {
  constexpr int kUnit = kStemSums / kVectors;
  const int64_t units = (row.count + kUnit - 1) / kUnit;
  // Two tiles of two units are faster than one of three and one of one.
  const int64_t pairs = units == 1 ? 0 : (3 - units % 3) % 3;
  const int64_t middle = smaller((units - 2 * pairs) / 3 * 3 * kUnit, row.count);
  convolve_stem_tiles<kStride, kVectors, 3 * kUnit>(row, filter, 0, middle);
  (units == 1 ? convolve_stem_tiles<kStride, kVectors, kUnit>
              : convolve_stem_tiles<kStride, kVectors, 2 * kUnit>)(row, filter, middle, row.count);
}

template <int kStride>
void convolve_stem(const StemRow& row) {
  int64_t filter = 0;
  // The widest tile loads least.
  for (; filter + kFp32Nr <= row.filters; filter += kFp32Nr) {
    convolve_stem_filters<kStride, kFp32Vectors>(row, filter);
  }
  for (; filter < row.filters; filter += 2 * kLanes) {
    (row.filters - filter > kLanes ? convolve_stem_filters<kStride, 2>
                                   : convolve_stem_filters<kStride, 1>)(row, filter);
  }
  Epilogue(row.activation).finish(row.output, row.filters, row.count, row.output_step);
}

}  // namespace

void stem(const StemRow& row) {
  (row.stride == 1 ? convolve_stem<1> : row.stride == 2 ? convolve_stem<2> : convolve_stem<4>)(row);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
