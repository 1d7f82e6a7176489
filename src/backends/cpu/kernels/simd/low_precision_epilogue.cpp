// The epilogue of the low-precision GEMMs. For a uint8 result it computes in units of the output's
// scale, so that each operation costs one instruction.
#include "backends/cpu/kernels/simd/low_precision_vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

enum class Held : uint8_t { Nowhere, AsFloats, AsUInt8, AsBFloat16 };

/// A block of rows and vectors of columns. All its pointers are to its top left corner.
struct Patch {
  const float* sums;
  int64_t rows;
  int64_t column;
  int64_t columns;
  const std::byte* residual;
  std::byte* c;
  int64_t c_stride;
  int64_t row;
};

FERRULE_INLINE float within(float x, float low, float high) {
  return x < low ? low : x > high ? high : x;
}

#if FERRULE_AVX512
/// Converts four vectors, in units of the output's scale, to uint8. They are limited to `high`
/// before and to `lowest` after. The saturating packs do the rest of the clamping, and turn NaN
/// into the lowest value.
FERRULE_INLINE __m512i packed_uint8(const Vector (&steps)[4], Vector high, __m512i zero,
                                    __m512i lowest) {
  const auto pair = [&](int v) __attribute__((always_inline)) {
    const __m512i halves = _mm512_packs_epi32(_mm512_cvtps_epi32(at_most(steps[v], high).raw),
                                              _mm512_cvtps_epi32(at_most(steps[v + 1], high).raw));
    return _mm512_adds_epi16(halves, zero);
  };
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return _mm512_max_epu8(_mm512_permutexvar_epi32(order, _mm512_packus_epi16(pair(0), pair(2))),
                         lowest);
}
#endif

template <Held kResidual, Held kResult, bool kByRow, int kVectors, bool kGelu = false, class Part>
__attribute__((flatten)) void finish_vectors(const LowPrecisionEpilogue& e, const Patch& patch,
                                             Part part) {
  const bool is_integer = e.weight_sums != nullptr;
  const bool rounds = kResidual != Held::Nowhere && e.rounding.scale != 0;
  const float unit = kResult == Held::AsUInt8 ? 1 / e.c_params.scale : 1;
  const float first_unit = rounds ? 1 / e.rounding.scale : unit;
  const bool clips = e.activation.kind == Activation::Kind::Clip;
  float low = clips ? e.activation.alpha * unit : -kInfinity;
  float high = clips ? e.activation.beta * unit : kInfinity;
  if constexpr (kResult == Held::AsUInt8) {
    const auto lowest = static_cast<float>(-e.c_params.zero_point);
    low = within(low, lowest, lowest + 255);
    high = within(high, lowest, lowest + 255);
  }

  Words zero_point_terms[kVectors];
  Vector factors[kVectors];
  Vector biases[kVectors];
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int64_t at = patch.column + v * kLanes;
    biases[v] = e.bias == nullptr ? zero() : part.read(e.bias + at) * splat(first_unit);
    factors[v] = splat(first_unit);
    zero_point_terms[v] = hn::Zero(kWordTag);
    if (e.weight_scales == nullptr) continue;
    factors[v] =
        part.read(e.weight_scales + at) * splat((is_integer ? e.input.scale : 1) * first_unit);
    if (!is_integer) continue;
    zero_point_terms[v] = as_words(part.read(reinterpret_cast<const float*>(e.weight_sums) + at)) *
                          hn::Set(kWordTag, e.input.zero_point);
  }
  const Vector rounding_low = splat(static_cast<float>(e.lowest - e.rounding.zero_point));
  const Vector rounding_high = splat(static_cast<float>(e.highest - e.rounding.zero_point));
  const Vector rounding_step = splat(e.rounding_step * unit);
  const Vector residual_step =
      splat(kResidual == Held::AsUInt8 ? e.residual_params.scale * unit : unit);
  const Words residual_zero = hn::Set(kWordTag, e.residual_params.zero_point);
  const Words offset = rounding_offset(e.c_params.zero_point);

  // These are copied to locals, because a store of bytes may alias them and would force reloads.
  const auto [sums, rows, column, columns, residual, c, c_stride, first_row] = patch;
  const float* row_scales = kByRow ? e.row_scales + first_row : nullptr;
  const uint8_t* row_zeros = kByRow ? e.row_zeros + first_row : nullptr;
  const int64_t residual_stride = e.c_stride;
#if FERRULE_AVX512
  constexpr bool kPacks = kResult == Held::AsUInt8 && kVectors > 1;
  const __m512i zeros = _mm512_set1_epi16(static_cast<int16_t>(e.c_params.zero_point));
  const __m512i lowest = _mm512_set1_epi8(static_cast<char>(
      hn::GetLane(as_words(splat((low < high ? low : high) + kToWhole)) - offset)));
#else
  constexpr bool kPacks = false;
#endif
  for (int64_t r = 0; r < rows; ++r) {
    [[maybe_unused]] Vector results[kVectors == 2 ? 4 : kVectors];
    const Vector row_scale = splat(kByRow ? row_scales[r] : 1);
    const Words row_zero = hn::Set(kWordTag, kByRow ? row_zeros[r] : 0);
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Vector y = load(sums + r * kChunkColumns + v * kLanes);
      if constexpr (kByRow) {
        y = hn::ConvertTo(kTag, as_words(y) - zero_point_terms[v] * row_zero);
        y = hn::MulAdd(y, factors[v] * row_scale, biases[v]);
      } else {
        if (is_integer) y = hn::ConvertTo(kTag, as_words(y) - zero_point_terms[v]);
        y = hn::MulAdd(y, factors[v], biases[v]);
      }
      if (rounds) y = hn::Round(saturate(y, rounding_low, rounding_high)) * rounding_step;
      const int64_t from = r * residual_stride + v * kLanes;
      if constexpr (kResidual == Held::AsFloats) {
        y = hn::MulAdd(part.read(reinterpret_cast<const float*>(residual) + from), residual_step,
                       y);
      } else if constexpr (kResidual == Held::AsUInt8) {
        const Words quantized = load_uint8(part, reinterpret_cast<const uint8_t*>(residual) + from);
        y = hn::MulAdd(hn::ConvertTo(kTag, quantized - residual_zero), residual_step, y);
      }
      if constexpr (kGelu) y = gelu(y);
      const int64_t to = r * c_stride + v * kLanes;
      if constexpr (kPacks) {
        results[v] = y;
      } else if constexpr (kResult == Held::AsUInt8) {
        y = saturate(y, splat(low), splat(high)) + splat(kToWhole);
        store_uint8(part, as_words(y) - offset, reinterpret_cast<uint8_t*>(c) + to);
      } else if constexpr (kResult == Held::AsFloats) {
        part.write(kGelu ? y : clip(y, low, high), reinterpret_cast<float*>(c) + to);
      } else {
#if FERRULE_AVX512
        write_bfloat16(part, kGelu ? y : clip(y, low, high), reinterpret_cast<uint16_t*>(c) + to);
#endif
      }
    }
#if FERRULE_AVX512
    if constexpr (kPacks) {
      if constexpr (kVectors == 2) {
        results[2] = results[0];
        results[3] = results[1];
      }
      const __m512i bytes = packed_uint8(results, splat(high), zeros, lowest);
      if constexpr (kVectors == 2) {
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(c + r * c_stride),
                            _mm512_castsi512_si256(bytes));
      } else {
        _mm512_storeu_si512(c + r * c_stride, bytes);
      }
    }
#endif
  }
}

template <Held kResidual, Held kResult, bool kByRow>
void finish_patch(const LowPrecisionEpilogue& e, Patch patch) {
  const auto advance = [&](int64_t columns) {
    patch.sums += columns;
    patch.column += columns;
    patch.columns -= columns;
    if (kResidual != Held::Nowhere)
      patch.residual += columns * (kResidual == Held::AsUInt8 ? 1 : 4);
    patch.c += columns * (kResult == Held::AsUInt8 ? 1 : kResult == Held::AsFloats ? 4 : 2);
  };
  if (patch.columns == kChunkColumns) {
    return finish_vectors<kResidual, kResult, kByRow, kChunkVectors>(e, patch, Whole{0});
  }
  if constexpr (FERRULE_AVX512 && kResult == Held::AsUInt8) {
    if (patch.columns >= 2 * kLanes) {
      finish_vectors<kResidual, kResult, kByRow, 2>(e, patch, Whole{0});
      advance(2 * kLanes);
    }
  }
  for (; patch.columns >= kLanes; advance(kLanes)) {
    finish_vectors<kResidual, kResult, kByRow, 1>(e, patch, Whole{0});
  }
  if (patch.columns > 0)
    finish_vectors<kResidual, kResult, kByRow, 1>(e, patch, Partial{0, patch.columns});
}

template <Held kResult, bool kByRow = false>
void finish_as(const LowPrecisionEpilogue& e, const Patch& patch) {
  // A row's scale may be NaN, which only a float result can hold.
  if constexpr (kResult == Held::AsFloats && !kByRow) {
    if (e.row_scales != nullptr) return finish_as<kResult, true>(e, patch);
  }
  (e.residual == nullptr          ? finish_patch<Held::Nowhere, kResult, kByRow>
   : e.residual_params.scale == 0 ? finish_patch<Held::AsFloats, kResult, kByRow>
                                  : finish_patch<Held::AsUInt8, kResult, kByRow>)(e, patch);
}

}  // namespace

void finish_sums(const LowPrecisionEpilogue& epilogue, float* sums, int64_t row, int64_t rows,
                 int64_t column, int64_t columns) {
  const LowPrecisionEpilogue& e = epilogue;
  const bool gives_uint8 = e.c_params.scale != 0;
  const int64_t corner = row * e.c_stride + column;
  const int64_t residual_size = e.residual_params.scale != 0 ? 1 : 4;
  const int64_t size = gives_uint8 ? 1 : e.c_is_bfloat16 ? 2 : 4;
  Patch patch{sums,
              rows,
              column,
              columns,
              e.residual == nullptr ? nullptr : e.residual + corner * residual_size,
              e.c + corner * size,
              e.c_stride,
              row};
  const Activation::Kind kind = e.activation.kind;
  if (kind == Activation::Kind::None || kind == Activation::Kind::Clip) {
#if FERRULE_AVX512
    if (e.c_is_bfloat16) return finish_as<Held::AsBFloat16>(e, patch);
#endif
    return (gives_uint8 ? finish_as<Held::AsUInt8> : finish_as<Held::AsFloats>)(e, patch);
  }

#if FERRULE_AVX512
  // A transformer's widest layer ends in Gelu, which is worth a single pass.
  if (kind == Activation::Kind::Gelu && columns == kChunkColumns && e.residual == nullptr &&
      !gives_uint8) {
    constexpr int kAll = kChunkVectors;
    (e.c_is_bfloat16 ? finish_vectors<Held::Nowhere, Held::AsBFloat16, false, kAll, true, Whole>
     : e.row_scales != nullptr
         ? finish_vectors<Held::Nowhere, Held::AsFloats, true, kAll, true, Whole>
         : finish_vectors<Held::Nowhere, Held::AsFloats, false, kAll, true, Whole>)(e, patch,
                                                                                    Whole{0});
    return;
  }
#endif

  // Other activations take a separate pass, over floats that overwrite the sums.
  std::byte* c = patch.c;
  patch.c = reinterpret_cast<std::byte*>(sums);
  patch.c_stride = kChunkColumns;
  finish_as<Held::AsFloats>(e, patch);
  const bool is_dense = columns == kChunkColumns;
  activate_rows(e.activation, sums, sums, is_dense ? rows * columns : columns, is_dense ? 1 : rows,
                kChunkColumns);
  const LowPrecisionEpilogue storing{
      .c = c, .c_params = e.c_params, .c_is_bfloat16 = e.c_is_bfloat16, .c_stride = e.c_stride};
  finish_sums(storing, sums, 0, rows, 0, columns);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
