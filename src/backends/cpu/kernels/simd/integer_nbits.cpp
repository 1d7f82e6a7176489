// MatMulNBits on integer dot products; see IntegerNBitsKernel in kernels/nbits.h.
//
// A group's weights are unpacked into registers once, and all the rows pass them. A row's sums are
// taken in the same order however many rows there are.
#include "backends/cpu/kernels/simd/folds.h"
#include "backends/cpu/kernels/simd/low_precision_vectors.h"
#include "backends/cpu/kernels/simd/nbits_panels.h"

#if FERRULE_AVX2

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

constexpr int kGroupDepth = QuantizedGroup::kDepth;
constexpr int kGroupVectors = kGroupDepth / kLanes;
constexpr int kGroupWords = kGroupDepth / 4;
constexpr int kPanelColumns = kNBitsVectors * kLanes;

/// One group of a row, with zeros past its end.
FERRULE_INLINE void load_group(const float* x, int64_t left, Vector (&group)[kGroupVectors]) {
  FERRULE_UNROLL
  for (int v = 0; v < kGroupVectors; ++v) {
    const int64_t count = left - v * kLanes;
    group[v] = count >= kLanes ? load(x + v * kLanes)
               : count > 0     ? load_some(x + v * kLanes, count)
                               : zero();
  }
}

/// Stores a vector of quantized values in the order in which the weights unpack.
FERRULE_INLINE void store_quantized(Words values, int bits, int8_t* to) {
#if FERRULE_AVX512
  __m128i bytes = _mm512_cvtepi32_epi8(values.raw);
#else
  __m128i bytes = hn::DemoteTo(hn::Rebind<int8_t, Tag>(), values).raw;
#endif
  if (bits == 4) {
    bytes = _mm_shuffle_epi8(bytes,
                             _mm_setr_epi8(0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15));
  }
  std::memcpy(to, &bytes, kLanes);
}

__attribute__((flatten)) void quantize_groups(const NBitsLayout& layout, const float* x,
                                              QuantizedGroup* to, int64_t step) {
  // As integers, the magnitudes are ordered with NaN above infinity.
  const auto larger = [](Vector a, Vector b) {
    return as_floats(hn::Max(as_words(a), as_words(b)));
  };
  const int32_t zero_point = layout.zeros == NBitsNumbers::None ? 1 << (layout.bits - 1) : 1;
  for (int64_t first = 0; first < layout.depth; first += kRowsAtOnce * kGroupDepth) {
    const int64_t groups = smaller(kRowsAtOnce, (layout.depth - first - 1) / kGroupDepth + 1);
    Vector lanes[kRowsAtOnce];
    Vector group[kGroupVectors];
    for (int64_t g = 0; g < kRowsAtOnce; ++g) {
      lanes[g] = zero();
      if (g >= groups) continue;
      load_group(x + first + g * kGroupDepth, layout.depth - first - g * kGroupDepth, group);
      for (const Vector part : group) lanes[g] = larger(lanes[g], hn::Abs(part));
    }
    // A group that is not finite gets a scale of NaN.
    const Vector peaks = fold_each(lanes, larger);
    const RowNumbers scales(at_least(peaks / splat(127), splat(__FLT_MIN__)) + peaks * zero());
    const RowNumbers factors(splat(1) / load(scales.numbers));
    for (int64_t g = 0; g < groups; ++g) {
      load_group(x + first + g * kGroupDepth, layout.depth - first - g * kGroupDepth, group);
      lanes[g] = zero();
      FERRULE_UNROLL
      for (int v = 0; v < kGroupVectors; ++v) {
        const Vector rounded = saturate(hn::Round(group[v] * factors[g]), splat(-127), splat(127));
        lanes[g] += rounded;
        store_quantized(hn::ConvertTo(kWordTag, rounded), layout.bits,
                        to[g * step].values + v * kLanes);
      }
    }
    const RowNumbers sums(sums_of_each(lanes));
    for (int64_t g = 0; g < groups; ++g, to += step) {
      to->scale = scales.numbers[g];
      to->offset = -zero_point * static_cast<int32_t>(sums.numbers[g]);
    }
  }
}

FERRULE_INLINE Vector broadcast_word(const void* at) {
  float word = 0;
  std::memcpy(&word, at, sizeof(word));
  return splat(word);
}

template <int kVectors>
using GroupWeights = Vector[kVectors][kGroupWords];

template <int kRows, int kVectors, class Visit>
FERRULE_INLINE void each_product(const QuantizedGroup* rows, const Visit& visit) {
  FERRULE_UNROLL
  for (int word = 0; word < kGroupWords; ++word) {
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vector values = broadcast_word(rows[r].values + 4 * word);
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(r, v, word, values);
    }
  }
}

struct VnniDot {
  template <int kBits, int kRows, int kVectors>
  FERRULE_INLINE static void add(const GroupWeights<kVectors>& weights, const QuantizedGroup* rows,
                                 Vector (&sums)[kRows][kVectors]) {
    each_product<kRows, kVectors>(rows, [&](int r, int v, int word, Vector values) {
      auto raw = sums[r][v].raw;
#if FERRULE_AVX512
      asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(weights[v][word].raw), "v"(values.raw));
#else
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(raw) : "x"(weights[v][word].raw), "x"(values.raw));
#endif
      sums[r][v].raw = raw;
    });
  }
};

/// The 16 products of nibbles and quantized values that share an int16 cannot overflow it. Bytes
/// are multiplied a nibble at a time.
struct NibbleDot {
  template <int kBits, int kRows, int kVectors>
  FERRULE_INLINE static void add(const GroupWeights<kVectors>& weights, const QuantizedGroup* rows,
                                 Vector (&sums)[kRows][kVectors]) {
    FERRULE_UNROLL
    for (int shift = 0; shift < kBits; shift += 4) {
      Vector pairs[kRows][kVectors] = {};
      each_product<kRows, kVectors>(rows, [&](int r, int v, int word, Vector values) {
        Words nibbles = as_words(weights[v][word]);
        if (kBits == 8) {
          nibbles = hn::And(hn::ShiftRightSame(nibbles, shift), hn::Set(kWordTag, 0x0F0F0F0F));
        }
        auto raw = pairs[r][v].raw;
        decltype(raw) products;
        asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
            : "+v"(raw), "=&v"(products)
            : "v"(nibbles.raw), "v"(values.raw));
        pairs[r][v].raw = raw;
      });
      const Vector places = as_floats(hn::Set(kWordTag, 0x00010001 << shift));
      FERRULE_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        accumulate_pairs(sums[i / kVectors][i % kVectors], pairs[i / kVectors][i % kVectors],
                         places);
      }
    }
  }
};

/// One group of kVectors vectors of columns.
template <class Dot, int kBits, bool kZeros, int kVectors>
class UnpackedGroup {
 public:
  FERRULE_INLINE UnpackedGroup(const NBitsLayout& layout, const NBitsBlock<kBits>& block,
                               const uint8_t* words, int64_t width, int64_t column) {
    const Words low = hn::Set(kWordTag, 0x0F0F0F0F);
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = column + v * kLanes;
      scales_[v] = load_block_numbers(layout.scales, block.scales, at);
      if constexpr (kZeros) zeros_[v] = as_floats(block.quantized_zeros(at));
      FERRULE_UNROLL
      for (int row = 0; row < kBits; ++row) {
        const Vector packed = load(reinterpret_cast<const float*>(words) + row * width + at);
        if constexpr (kBits == 8) {
          weights_[v][row] = packed;
        } else {
          weights_[v][2 * row] = as_floats(hn::And(as_words(packed), low));
          weights_[v][2 * row + 1] = as_floats(hn::And(hn::ShiftRight<4>(as_words(packed)), low));
        }
      }
    }
  }

  template <int kRows>
  FERRULE_INLINE void add_to(const QuantizedGroup* rows, float* totals) const {
    Vector sums[kRows][kVectors];
    FERRULE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      Vector& sum = sums[i / kVectors][i % kVectors];
      const Vector offset = broadcast_word(&rows[i / kVectors].offset);
      sum = kZeros ? zero() : offset;
      if constexpr (kZeros) accumulate_pairs(sum, zeros_[i % kVectors], offset);
    }
    Dot::template add<kBits>(weights_, rows, sums);
    FERRULE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int r = i / kVectors;
      const int v = i % kVectors;
      float* const total = totals + r * kPanelColumns + v * kLanes;
      const Vector sum = hn::ConvertTo(kTag, as_words(sums[r][v]));
      store(hn::MulAdd(sum, scales_[v] * splat(rows[r].scale), load(total)), total);
    }
  }

  FERRULE_INLINE void add_to(const QuantizedGroup* rows, int64_t count, float* totals) const {
    constexpr int kRows = 4;
    int64_t r = 0;
    for (; r + kRows <= count; r += kRows) add_to<kRows>(rows + r, totals + r * kPanelColumns);
    for (; r < count; ++r) add_to<1>(rows + r, totals + r * kPanelColumns);
  }

 private:
  GroupWeights<kVectors> weights_;
  Vector scales_[kVectors];
  Vector zeros_[kVectors];
};

template <class Dot, int kBits, bool kZeros, int kVectors>
__attribute__((flatten, noinline)) void multiply_groups(const NBitsLayout layout,
                                                        const IntegerNBitsPanel job,
                                                        int64_t width) {
  const QuantizedGroup* rows = job.groups;
  for (int64_t index = 0, k = 0; k < layout.depth; ++index) {
    const NBitsBlock<kBits> block(layout, job.panel, width, index);
    prefetch_weights(block.start, block.weights - block.start);
    const uint8_t* words = block.weights;
    for (const int64_t end = smaller(k + layout.block, layout.depth); k < end; k += kGroupDepth) {
      for (int64_t column = 0; column < width; column += kVectors * kLanes) {
        prefetch_weights(words + column * 4 * kBits, 4 * kBits * kVectors * kLanes);
        UnpackedGroup<Dot, kBits, kZeros, kVectors>(layout, block, words, width, column)
            .add_to(rows, job.rows, job.totals + column);
      }
      words += 4 * kBits * width;
      rows += job.rows;
    }
  }
}

template <class Dot>
void multiply_panel(const NBitsLayout& layout, const IntegerNBitsPanel& job) {
  const int64_t width = (job.columns + kLanes - 1) / kLanes * kLanes;
  std::memset(job.totals, 0, job.rows * kPanelColumns * sizeof(float));
  const auto multiply = [&]<int kBits, bool kZeros>() {
    // The weights of two vectors fill half of 32 registers.
    if constexpr (kRegisters == 32) {
      if (width % (2 * kLanes) == 0)
        return multiply_groups<Dot, kBits, kZeros, 2>(layout, job, width);
    }
    multiply_groups<Dot, kBits, kZeros, 1>(layout, job, width);
  };
  const bool has_zeros = layout.zeros == NBitsNumbers::Quantized;
  if (layout.bits == 4) {
    has_zeros ? multiply.template operator()<4, true>() : multiply.template operator()<4, false>();
  } else {
    has_zeros ? multiply.template operator()<8, true>() : multiply.template operator()<8, false>();
  }
}

__attribute__((flatten)) void finish_panel(const IntegerNBitsResult& job) {
  const Epilogue epilogue(job.gates == nullptr ? job.activation : Activation());
  if (job.gates != nullptr) {
    activate(job.activation, job.gates, job.gates, job.rows * kPanelColumns);
  }
  for (int64_t r = 0; r < job.rows; ++r) {
    for_each_vector(job.columns, [&](auto part) {
      Vector sum = part.read(job.totals + r * kPanelColumns);
      if (job.gates != nullptr) sum *= part.read(job.gates + r * kPanelColumns);
      if (job.bias != nullptr) sum += part.read(job.bias);
      if (job.addend != nullptr) sum += part.read(job.addend + r * job.step);
      part.write(epilogue(sum), job.y + r * job.step);
    });
  }
  epilogue.finish(job.y, job.columns, job.rows, job.step);
}

}  // namespace

constinit const IntegerNBitsKernel kIntegerNBits{
    .quantize = quantize_groups, .multiply = multiply_panel<NibbleDot>, .finish = finish_panel};
constinit const IntegerNBitsKernel kVnniNBits{
    .quantize = quantize_groups, .multiply = multiply_panel<VnniDot>, .finish = finish_panel};

}  // namespace ferrule::cpu::FERRULE_TARGET

#endif
