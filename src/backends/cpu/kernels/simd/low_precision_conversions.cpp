#include "backends/cpu/kernels/simd/low_precision_vectors.h"
#include "base/row_range.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

template <int kRows, int kBits>
void interleave_rows(const uint8_t* const* given, int32_t* words, int64_t count) {
  const uint8_t* rows[kRows];
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = given[r];
  int64_t at = 0;
#if FERRULE_AVX512
  // The unpacking instructions work within 128 bits, so each row's words are first dealt out to
  // them.
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  for (; kBits == 8 && at + 4 * kLanes <= count; at += 4 * kLanes) {
    __m512i bytes[4] = {};
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r)
      bytes[r] = _mm512_permutexvar_epi32(order, _mm512_loadu_si512(rows[r] + at));
    const auto write = [](__m512i first, __m512i second, int32_t* to) {
      _mm512_storeu_si512(to, _mm512_unpacklo_epi16(first, second));
      _mm512_storeu_si512(to + kLanes, _mm512_unpackhi_epi16(first, second));
    };
    write(_mm512_unpacklo_epi8(bytes[0], bytes[1]), _mm512_unpacklo_epi8(bytes[2], bytes[3]),
          words + at);
    write(_mm512_unpackhi_epi8(bytes[0], bytes[1]), _mm512_unpackhi_epi8(bytes[2], bytes[3]),
          words + at + 2 * kLanes);
  }
#endif
  for_each_vector(
      count,
      [&](auto part) __attribute__((always_inline)) {
        Words word = load_uint8(part, rows[0]);
        if constexpr (kRows > 1) word |= hn::ShiftLeft<kBits>(load_uint8(part, rows[1]));
        if constexpr (kRows > 2) word |= hn::ShiftLeft<16>(load_uint8(part, rows[2]));
        if constexpr (kRows > 3) word |= hn::ShiftLeft<24>(load_uint8(part, rows[3]));
        part.write(as_floats(word), reinterpret_cast<float*>(words));
      },
      at);
}

}  // namespace

__attribute__((flatten)) void quantize(const float* x, QuantParams params, uint8_t* y,
                                       int64_t count) {
  const Vector scale = splat(params.scale);
  const Vector low = splat(static_cast<float>(-params.zero_point));
  const Vector high = splat(static_cast<float>(255 - params.zero_point));
  const Words offset = rounding_offset(params.zero_point);
  for_each_vector(count, [&](auto part) {
    const Vector steps = saturate(part.read(x) / scale, low, high);
    store_uint8(part, as_words(steps + splat(kToWhole)) - offset, y);
  });
}

__attribute__((flatten)) void dequantize(const uint8_t* x, QuantParams params, float* y,
                                         int64_t count) {
  const Vector scale = splat(params.scale);
  const Words zero = hn::Set(kWordTag, params.zero_point);
  for_each_vector(count, [&](auto part) {
    part.write(hn::ConvertTo(kTag, load_uint8(part, x) - zero) * scale, y);
  });
}

__attribute__((flatten)) QuantParams quantize_row(const float* x, uint8_t* y, int64_t count) {
  Vector lows[2] = {zero(), zero()};
  Vector highs[2] = {zero(), zero()};
  // x * 0 is NaN exactly when x is not finite.
  Vector checks[2] = {zero(), zero()};
  const auto take = [&](Vector value, int which) {
    lows[which] = hn::Min(value, lows[which]);
    highs[which] = hn::Max(value, highs[which]);
    checks[which] = hn::MulAdd(value, zero(), checks[which]);
  };
  int64_t at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes) {
    take(load(x + at), 0);
    take(load(x + at + kLanes), 1);
  }
  for_each_vector(count, [&](auto part) { take(part.read(x), 0); }, at);
  const float low = hn::GetLane(hn::MinOfLanes(kTag, hn::Min(lows[0], lows[1])));
  const float high = hn::GetLane(hn::MaxOfLanes(kTag, hn::Max(highs[0], highs[1])));
  const float step = high * kRowRangeToScale - low * kRowRangeToScale;
  const float scale =
      (step > kLeastRowScale ? step : kLeastRowScale) + sum_of(checks[0] + checks[1]);

  const Vector divisor = splat(scale);
  const Vector top = splat(255);
  const Vector shift = hn::Round(saturate(splat(-low) / divisor, zero(), top));
  const Words offset = rounding_offset(0);
  for_each_vector(count, [&](auto part) {
    const Vector steps = saturate(part.read(x) / divisor + shift, zero(), top);
    store_uint8(part, as_words(steps + splat(kToWhole)) - offset, y);
  });
  return {scale, static_cast<int32_t>(hn::GetLane(shift))};
}

__attribute__((flatten)) void extend_range(const float* x, int64_t count, float& low, float& high) {
  Vector lows[2] = {splat(low), splat(low)};
  Vector highs[2] = {splat(high), splat(high)};
  const auto take = [&](Vector value, int which) {
    // See at_least().
    if (!HWY_ARCH_X86) value = hn::IfThenElse(hn::Eq(value, value), value, lows[which]);
    lows[which] = hn::Min(value, lows[which]);
    highs[which] = hn::Max(value, highs[which]);
  };
  int64_t at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes) {
    take(load(x + at), 0);
    take(load(x + at + kLanes), 1);
  }
  for_each_vector(count, [&](auto part) { take(part.or_else(part.read(x), lows[0]), 0); }, at);
  low = hn::GetLane(hn::MinOfLanes(kTag, hn::Min(lows[0], lows[1])));
  high = hn::GetLane(hn::MaxOfLanes(kTag, hn::Max(highs[0], highs[1])));
}

__attribute__((flatten)) void byte_max(const ByteWindow& window) {
  const auto take = [&](auto tag, int64_t at) {
    auto most = hn::Zero(tag);
    for (int64_t row = 0; row < window.rows; ++row) {
      const uint8_t* cell = window.input + row * window.row_step + at;
      for (int64_t column = 0; column < window.columns; ++column, cell += window.column_step) {
        most = hn::Max(most, hn::LoadU(tag, cell));
      }
    }
    hn::StoreU(most, tag, window.output + at);
  };
  int64_t at = 0;
  for (; at + 4 * kLanes <= window.length; at += 4 * kLanes) take(hn::ScalableTag<uint8_t>(), at);
  for (; at + 8 <= window.length; at += 8) take(hn::FixedTag<uint8_t, 8>(), at);
  for (; at < window.length; ++at) take(hn::FixedTag<uint8_t, 1>(), at);
}

void to_int16(const uint8_t* x, void* y, int64_t count) {
  constexpr hn::ScalableTag<int16_t> kInt16;
  constexpr hn::Rebind<uint8_t, hn::ScalableTag<int16_t>> kBytes8;
  auto* to = static_cast<int16_t*>(y);
  int64_t at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes) {
    hn::StoreU(hn::PromoteTo(kInt16, hn::LoadU(kBytes8, x + at)), kInt16, to + at);
  }
  for (; at < count; ++at) to[at] = x[at];
}

#if FERRULE_AVX512
__attribute__((flatten)) void to_bfloat16(const float* x, void* y, int64_t count) {
  int64_t at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes) {
    store(rounded_to_bfloat16(load(x + at), load(x + at + kLanes)),
          static_cast<float*>(y) + at / 2);
  }
  for_each_vector(
      count, [&](auto part) { write_bfloat16(part, part.read(x), static_cast<uint16_t*>(y)); }, at);
}

namespace {

/// The largest floats would round to infinity, which a weight of zero does not cancel.
FERRULE_INLINE Vector saturated_to_bfloat16(Vector first, Vector second) {
  const auto limited = [](Vector x) __attribute__((always_inline)) {
    constexpr int kSmallerMagnitude = 2;
    return Vector{_mm512_mask_range_ps(x.raw, (hn::Abs(x) < splat(kInfinity)).raw, x.raw,
                                       splat(0x1.FEp127F).raw, kSmallerMagnitude)};
  };
  return rounded_to_bfloat16(limited(first), limited(second));
}

}  // namespace

__attribute__((flatten)) void rows_to_bfloat16(const float* x, int64_t step, int64_t rows,
                                               int64_t count, float* words, int64_t word_step) {
  const int64_t whole = count / (2 * kLanes) * (2 * kLanes);
  const Partial first{whole, smaller(kLanes, count - whole)};
  const Partial second{whole + first.count, count - whole - first.count};
  for (int64_t row = 0; row < rows; ++row, x += step, words += word_step) {
    for (int64_t at = 0; at < whole; at += 2 * kLanes) {
      store(saturated_to_bfloat16(load(x + at), load(x + at + kLanes)), words + at / 2);
    }
    if (whole < count)
      store(saturated_to_bfloat16(first.read(x), second.read(x)), words + whole / 2);
  }
}

__attribute__((flatten)) void pair_bfloat16_rows(const float* x, int64_t step, int64_t rows,
                                                 int64_t count, float* panel) {
  // Word i takes elements i and i + 16.
  const Words order =
      hn::Iota(kWordTag, 0) * hn::Set(kWordTag, 0x10001) + hn::Set(kWordTag, kLanes << 16);
  for (int64_t row = 0; row < rows; row += 2, x += 2 * step) {
    for_each_vector(count, [&](auto part) {
      const Vector halves =
          saturated_to_bfloat16(part.read(x), row + 1 < rows ? part.read(x + step) : zero());
      store(as_floats({_mm512_permutexvar_epi16(order.raw, as_words(halves).raw)}), panel);
      panel += kLanes;
    });
  }
}
#endif

#if FERRULE_AVX2
__attribute__((flatten)) void to_float16(const float* x, uint16_t* y, int64_t count) {
  for_each_vector(count, [&](auto part) {
    hn::Vec<hn::Rebind<uint16_t, Tag>> halves;
    asm("vcvtps2ph $0, %1, %0" : "=v"(halves.raw) : "v"(part.read(x).raw));
    const int64_t lanes = std::is_same_v<decltype(part), Whole> ? kLanes : count - part.at;
    std::memcpy(y + part.at, &halves.raw, lanes * sizeof(uint16_t));
  });
}

__attribute__((flatten)) void from_float16(const uint16_t* x, float* y, int64_t count) {
  for_each_vector(count, [&](auto part) {
    auto halves = hn::Zero(hn::Rebind<uint16_t, Tag>());
    const int64_t lanes = std::is_same_v<decltype(part), Whole> ? kLanes : count - part.at;
    std::memcpy(&halves.raw, x + part.at, lanes * sizeof(uint16_t));
    Vector floats;
    asm("vcvtph2ps %1, %0" : "=v"(floats.raw) : "v"(halves.raw));
    part.write(floats, y);
  });
}
#endif

void fill_words(int32_t word, int32_t* words, int64_t count) {
  const Vector bits = as_floats(hn::Set(kWordTag, word));
  for_each_vector(count, [&](auto part) { part.write(bits, reinterpret_cast<float*>(words)); });
}

void interleave(const uint8_t* const* rows, int row_count, int bits, int32_t* words,
                int64_t count) {
  (row_count == 1   ? interleave_rows<1, 8>
   : bits == 16     ? interleave_rows<2, 16>
   : row_count == 2 ? interleave_rows<2, 8>
   : row_count == 3 ? interleave_rows<3, 8>
                    : interleave_rows<4, 8>)(rows, words, count);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
