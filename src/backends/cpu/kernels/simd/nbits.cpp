// MatMul with 4-bit or 8-bit weights. Each SIMD lane has its own column, so nothing is summed
// across lanes.
#include "backends/cpu/kernels/simd/gemm.h"
#include "backends/cpu/kernels/simd/nbits_panels.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

static_assert(kNBitsVectors % kFp32Vectors == 0);

using BitsTag = hn::RebindToUnsigned<Tag>;
using PackedWords = hn::Vec<BitsTag>;
constexpr BitsTag kBitsTag;

/// One block of kVectors vectors of columns, from `column` on, of a panel of `width` columns.
///
/// To convert a quantized value q, it is put into the mantissa of a power of two whose lowest bit
/// counts 1, which gives the float power + q. One exact subtraction then removes both the power and
/// an integer zero point.
template <int kBits, bool kRealZeros, int kVectors>
class QuantizedBlock {
 public:
  FERRULE_INLINE QuantizedBlock(const NBitsLayout& layout, const uint8_t* panel, int64_t width,
                                int64_t column, int64_t index)
      : layout_(layout), width_(width), column_(column) {
    const NBitsBlock<kBits> block(layout, panel, width, index);
    scales_ = block.scales;
    prefetch_weights(block.start, block.weights - block.start);
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Vector point = splat(1 << (kBits - 1));
      if constexpr (kRealZeros) {
        real_zeros_[v] = load_block_numbers(layout.zeros, block.start, column + v * kLanes);
        point = zero();
      } else if (layout.zeros == NBitsNumbers::Quantized) {
        point = hn::ConvertTo(kTag, block.quantized_zeros(column + v * kLanes));
      }
      FERRULE_UNROLL
      for (int place = 0; place < kPerByte; ++place) offsets_[v][place] = point + power(place);
    }
  }

  FERRULE_INLINE Vector scale(int v) const {
    return load_block_numbers(layout_.scales, scales_, column_ + v * kLanes);
  }

  /// Calls visit(k, v, q - zero point) for rows [first, last) of the block. `first` starts a
  /// word.
  template <class Visit>
  FERRULE_INLINE void for_each(int64_t first, int64_t last, const Visit& visit) const {
    const uint8_t* row =
        scales_ + (layout_.scale_bytes + first / kPerWord * 4) * width_ + column_ * 4;
    int64_t k = first;
    for (; k + kPerWord <= last; k += kPerWord, row += 4 * width_) {
      visit_words(row, k, kPerWord, visit);
    }
    if (k < last) visit_words(row, k, last - k, visit);
  }

 private:
  static constexpr int kPerByte = 8 / kBits;
  static constexpr int kPerWord = 32 / kBits;
  static constexpr int kMask = (1 << kBits) - 1;

  FERRULE_INLINE static Vector power(int place) { return splat(place == 0 ? 0x1p23F : 0x1p19F); }

  template <class Visit>
  FERRULE_INLINE void visit_words(const uint8_t* row, int64_t k, int64_t count,
                                  const Visit& visit) const {
    prefetch_weights(row, kVectors * kLanes * 4);
    PackedWords words[kVectors];
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      words[v] = hn::LoadU(kBitsTag, reinterpret_cast<const uint32_t*>(row) + v * kLanes);
    }
    FERRULE_UNROLL
    for (int i = 0; i < kPerWord; ++i) {
      if (i == count) return;
      const int place = i % kPerByte;
      const PackedWords mask = hn::Set(kBitsTag, kMask << (place * kBits));
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const PackedWords sum = hn::OrAnd(hn::BitCast(kBitsTag, power(place)), words[v], mask);
        Vector value = hn::BitCast(kTag, sum) - offsets_[v][place];
        if constexpr (kRealZeros) value -= real_zeros_[v];
        visit(k + i, v, value);
        if (place == kPerByte - 1) words[v] = hn::ShiftRight<8>(words[v]);
      }
    }
  }

  const NBitsLayout& layout_;
  int64_t width_;
  int64_t column_;
  const uint8_t* scales_;
  Vector offsets_[kVectors][kPerByte];
  Vector real_zeros_[kVectors];
};

template <int kBits, bool kRealZeros, int kVectors>
__attribute__((flatten)) void multiply_quantized(const NBitsLayout& layout, const NBitsRow& row,
                                                 int64_t width, int64_t column) {
  Vector totals[kVectors];
  FERRULE_UNROLL
  for (Vector& total : totals) total = zero();
  for (int64_t index = 0, start = 0; start < layout.depth; ++index, start += layout.block) {
    const QuantizedBlock<kBits, kRealZeros, kVectors> block(layout, row.panel, width, column,
                                                            index);
    const float* x = row.x + start;
    Vector sums[kVectors];
    FERRULE_UNROLL
    for (Vector& sum : sums) sum = zero();
    block.for_each(
        0, smaller(layout.block, layout.depth - start),
        [&](int64_t k, int v, Vector value) { accumulate(sums[v], splat(x[k]), value); });
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) accumulate(totals[v], sums[v], block.scale(v));
  }
  float results[kVectors * kLanes];
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) store(totals[v], results + v * kLanes);
  const Epilogue epilogue(row.activation);
  const int64_t count = smaller(kVectors * kLanes, row.columns - column);
  for_each_vector(count, [&](auto part) {
    Vector sum = part.read(results);
    if (row.bias != nullptr) sum += part.read(row.bias + column);
    if (row.addend != nullptr) sum += part.read(row.addend + column);
    part.write(epilogue(sum), row.y + column);
  });
  epilogue.finish(row.y + column, count);
}

/// Rows [first, last) of some columns of a panel. The dequantized rows are written `stride` apart.
struct Dequantization {
  const uint8_t* panel;
  int64_t width;
  int64_t column;
  int64_t first;
  int64_t last;
  float* to;
  int64_t stride;
};

template <int kBits, bool kRealZeros, int kVectors>
__attribute__((flatten)) void dequantize_panel(const NBitsLayout layout, const Dequantization job) {
  for (int64_t index = job.first / layout.block; index * layout.block < job.last; ++index) {
    const QuantizedBlock<kBits, kRealZeros, kVectors> block(layout, job.panel, job.width,
                                                            job.column, index);
    Vector scales[kVectors];
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) scales[v] = block.scale(v);
    const int64_t start = index * layout.block;
    const int64_t stride = kVectors == kFp32Vectors ? kFp32Nr : job.stride;
    block.for_each(job.first > start ? job.first - start : 0,
                   smaller(layout.block, job.last - start), [&](int64_t k, int v, Vector value) {
                     store(value * scales[v],
                           job.to + (start - job.first + k) * stride + v * kLanes);
                   });
  }
}

/// Calls body<bits, whether the zero points are floats>().
template <class Body>
FERRULE_INLINE void dispatch_bits(const NBitsLayout& layout, const Body& body) {
  const bool is_real = layout.zero_bytes > 0;
  if (layout.bits == 4) {
    is_real ? body.template operator()<4, true>() : body.template operator()<4, false>();
  } else {
    is_real ? body.template operator()<8, true>() : body.template operator()<8, false>();
  }
}

void nbits_gemv(const NBitsLayout& layout, const NBitsRow& row) {
  constexpr int kVectors = kNBitsVectors;
  const int64_t width = (row.columns + kLanes - 1) / kLanes * kLanes;
  dispatch_bits(layout, [&]<int kBits, bool kRealZeros>() {
    if (width == kVectors * kLanes) {
      return multiply_quantized<kBits, kRealZeros, kVectors>(layout, row, width, 0);
    }
    for (int64_t column = 0; column < width; column += kLanes) {
      multiply_quantized<kBits, kRealZeros, 1>(layout, row, width, column);
    }
  });
}

void nbits_dequantize(const NBitsLayout& layout, const uint8_t* panel, int64_t columns,
                      int64_t first, int64_t last, float* to) {
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  dispatch_bits(layout, [&]<int kBits, bool kRealZeros>() {
    for (int64_t column = 0; column < width; column += kFp32Nr) {
      const int64_t stride = smaller(kFp32Nr, width - column);
      Dequantization job{panel, width, column, first, last, to + column * (last - first), stride};
      if (stride == kFp32Nr) {
        dequantize_panel<kBits, kRealZeros, kFp32Vectors>(layout, job);
        continue;
      }
      for (; job.column < width; job.column += kLanes, job.to += kLanes) {
        dequantize_panel<kBits, kRealZeros, 1>(layout, job);
      }
    }
  });
}

}  // namespace

constinit const NBitsKernel kNBits{
    .tile = {.mr = 1, .nr = kNBitsVectors * kLanes, .kr = 8, .column_multiple = kLanes},
    .gemv = nbits_gemv,
    .dequantize = nbits_dequantize,
    .gemm = &kFp32Gemm};

}  // namespace ferrule::cpu::FERRULE_TARGET
