// Resizing, converting and normalising a picture in one pass, in lanes of 16 bits.
#include "backends/cpu/kernels/simd/vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

using ShortTag = hn::Repartition<int16_t, Tag>;
using Shorts = hn::Vec<ShortTag>;
constexpr ShortTag kShorts;
constexpr int kGroup = 2 * kLanes;
constexpr int kStretch = 128;
static_assert(SampledRow::kPadding % kGroup == 0);

/// The three samples of each output pixel's left and right neighbours, for a stretch of the output
/// and each of two input rows. Scalar loads collect them, because gathers are slower on many CPUs.
struct Neighbours {
  alignas(64) uint64_t pairs[2][kStretch];
  /// A byte shuffle that reorders two pixels' pairs of neighbours by sample: the left and right
  /// values of the first sample for both pixels, then those of the second and the third.
  const uint8_t* shuffle;
  /// Whether the right neighbour's chroma is read from the next position, even if both neighbours
  /// share one chroma sample.
  bool may_overshoot;
};

alignas(16) constexpr uint8_t kPixelByPixel[16] = {0, 3, 8, 11, 1, 4, 9, 12, 2, 5, 10, 13};
alignas(16) constexpr uint8_t kFromTwoPlanes[16] = {0, 1, 8, 9, 2, 4, 10, 12, 3, 5, 11, 13};
alignas(16) constexpr uint8_t kFromThreePlanes[16] = {0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13};

template <class T>
FERRULE_INLINE uint64_t bytes_at(const uint8_t* address) {
  T bytes;
  std::memcpy(&bytes, address, sizeof(bytes));
  return bytes;
}

/// Collects neighbours in the order that samples_of() undoes, since that shuffles only within
/// blocks of 16 bytes.
template <class Read>
FERRULE_INLINE void collect(const Taps* columns, int64_t count, uint64_t* pairs, const Read& read) {
  for (int64_t at = 0; at < count; at += kGroup) {
    FERRULE_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      pairs[at + i % 8 / 2 * (kGroup / 4) + i / 8 * 2 + i % 2] = opaque(read(columns[at + i]));
    }
  }
}

template <int kRows>
void collect_stretch(const Sampling& sampling, const Taps& row, const Taps* columns, int64_t count,
                     Neighbours& found) {
  using Layout = Sampling::Layout;
  const Taps& last = columns[(count + kGroup - 1) / kGroup * kGroup - 1];
  bool reads_pairs = true;
  for (int y = 0; y < kRows; ++y) {
    reads_pairs &= row.plane[y] + last.plane[0] < sampling.guard &&
                   row.chroma[y] + last.chroma[0] < sampling.chroma_guard;
  }
  found.may_overshoot = reads_pairs && sampling.layout != Layout::Packed;
  found.shuffle = !found.may_overshoot                   ? kPixelByPixel
                  : sampling.layout == Layout::TwoPlanes ? kFromTwoPlanes
                                                         : kFromThreePlanes;
  for (int y = 0; y < kRows; ++y) {
    const auto each = [&](const auto& read) { collect(columns, count, found.pairs[y], read); };
    const auto each_side = [&](const auto& read) {
      each([=](const Taps& x) {
        return read(x.plane[0], x.chroma[0]) | read(x.plane[1], x.chroma[1]) << 24;
      });
    };
    const uint8_t* first = sampling.planes[0] + row.plane[y];
    if (sampling.layout == Layout::Packed) {
      if (reads_pairs) {
        each([=](const Taps& x) { return bytes_at<uint64_t>(first + x.plane[0]); });
      } else {
        each_side([=](int32_t at, int32_t) {
          return bytes_at<uint16_t>(first + at) | bytes_at<uint8_t>(first + at + 2) << 16;
        });
      }
      continue;
    }
    const uint8_t* second = sampling.planes[1] + row.chroma[y];
    const bool has_third = sampling.layout == Layout::ThreePlanes;
    const uint8_t* third = has_third ? sampling.planes[2] + row.chroma[y] : second + 1;
    if (!reads_pairs) {
      each_side([=](int32_t at, int32_t chroma) -> uint64_t {
        return first[at] | second[chroma] << 8 | third[chroma] << 16;
      });
    } else if (has_third) {
      each([=](const Taps& x) {
        return bytes_at<uint16_t>(first + x.plane[0]) |
               bytes_at<uint16_t>(second + x.chroma[0]) << 16 |
               bytes_at<uint16_t>(third + x.chroma[0]) << 32;
      });
    } else {
      each([=](const Taps& x) {
        return bytes_at<uint16_t>(first + x.plane[0]) | bytes_at<uint32_t>(second + x.chroma[0])
                                                            << 16;
      });
    }
  }
}

/// Prefetches what a group will read of this row. The hardware prefetcher notices a new row too
/// late.
template <int kRows>
FERRULE_INLINE void prefetch_group(const Sampling& sampling, const Taps& row, const Taps* columns) {
  constexpr int kLine = 64;
  for (int64_t at = columns[0].plane[0]; at < columns[kGroup - 1].plane[1]; at += kLine) {
    for (int y = 0; y < kRows; ++y) __builtin_prefetch(sampling.planes[0] + row.plane[y] + at);
  }
  if (sampling.layout == Sampling::Layout::Packed) return;
  const int64_t chroma = int64_t{row.chroma[kRows - 1]} + columns[0].chroma[0];
  __builtin_prefetch(sampling.planes[1] + chroma);
  if (sampling.layout == Sampling::Layout::ThreePlanes)
    __builtin_prefetch(sampling.planes[2] + chroma);
}

FERRULE_INLINE Shorts shorts(int value) { return hn::Set(kShorts, static_cast<int16_t>(value)); }

/// A group's left and right neighbours, with each sample or channel value shifted left by 7.
struct Sides {
  Shorts of[2][3];
};

FERRULE_INLINE Sides samples_of(const uint64_t* pairs, const uint8_t* shuffle) {
  const hn::Repartition<uint8_t, Tag> bytes;
  const hn::Repartition<uint16_t, Tag> halves;
  const hn::Repartition<uint32_t, Tag> words;
  const hn::Repartition<uint64_t, Tag> longs;
  const auto order = hn::LoadDup128(bytes, shuffle);
  const auto quarter = [&](int64_t i) {
    const auto given = hn::BitCast(bytes, hn::Load(longs, pairs + i * (kGroup / 4)));
    return hn::BitCast(words, hn::TableLookupBytes(given, order));
  };
  const auto low = [&](int i) {
    return hn::BitCast(longs, hn::InterleaveLower(words, quarter(i), quarter(i + 1)));
  };
  const auto high = [&](int i) {
    return hn::BitCast(longs, hn::InterleaveUpper(words, quarter(i), quarter(i + 1)));
  };
  const hn::Vec<decltype(longs)> samples[3] = {hn::InterleaveLower(longs, low(0), low(2)),
                                               hn::InterleaveUpper(longs, low(0), low(2)),
                                               hn::InterleaveLower(longs, high(0), high(2))};
  Sides sides;
  FERRULE_UNROLL
  for (int i = 0; i < 3; ++i) {
    const auto both = hn::BitCast(halves, samples[i]);
    sides.of[0][i] = hn::BitCast(kShorts, hn::ShiftLeft<7>(both)) & shorts(0x7F80);
    sides.of[1][i] = hn::BitCast(kShorts, hn::ShiftRight<1>(both)) & shorts(0x7F80);
  }
  return sides;
}

/// Converts samples to channel values. Each product is in units of 1/16.
template <int kChannels>
class Colors {
 public:
  FERRULE_INLINE explicit Colors(const Sampling& sampling) : mask_(shorts(sampling.mask >> 9)) {
    FERRULE_UNROLL
    for (int i = 0; i < 3; ++i) {
      zeros_[i] = shorts(sampling.zeros[i] << 7);
      FERRULE_UNROLL
      for (int c = 0; c < kChannels; ++c) factors_[c][i] = shorts(sampling.factors[c][i]);
    }
  }

  FERRULE_INLINE void convert(Shorts (&pixel)[3]) const {
    const Shorts samples[3] = {pixel[0] - zeros_[0], pixel[1] - zeros_[1], pixel[2] - zeros_[2]};
    const auto term = [&](int c, int i) { return hn::MulHigh(samples[i], factors_[c][i]) & mask_; };
    // Three channels come only from YUV, where Y has the same coefficient in each.
    const Shorts first = term(0, 0) + shorts(Sampling::kRounding >> 9);
    FERRULE_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const Shorts sum = hn::Max(first + term(c, 1) + term(c, 2), shorts(0));
      pixel[c] = hn::ShiftLeft<3>(hn::Min(sum, shorts(255 << 4))) & shorts(0x7F80);
    }
  }

 private:
  Shorts mask_;
  Shorts zeros_[3];
  Shorts factors_[kChannels][3];
};

template <int kRows, int kChannels, bool kConverts>
void sample_row(const Sampling& sampling, const SampledRow& job) {
  const Taps& row = sampling.rows[job.row];
  const Shorts downs[2] = {shorts((1 << Taps::kWeightBits) - row.weight), shorts(row.weight)};
  const bool looks_ahead = job.row + 1 < sampling.row_count && sampling.guard != INT32_MIN;
  const Colors<kChannels> colors(sampling);
  Vector gains[kChannels];
  Vector biases[kChannels];
  float* results[kChannels];
  for (int c = 0; c < kChannels; ++c) {
    const int to = kConverts ? c : sampling.picks[c];  // Picking only ever swaps two.
    gains[c] = splat(sampling.gain[to]);
    biases[c] = splat(sampling.bias[to]);
    results[c] = job.channels[to];
  }
  Neighbours found;  // NOLINT(cppcoreguidelines-pro-type-member-init): collecting fills it.
  for (int64_t start = 0; start < sampling.column_count; start += kStretch) {
    const int64_t count = smaller(kStretch, sampling.column_count - start);
    collect_stretch<kRows>(sampling, row, sampling.columns + start, count, found);
    const Shorts overshoot_bit = shorts(found.may_overshoot ? 1 : 0);
    for (int64_t at = 0; at < count; at += kGroup) {
      if (looks_ahead) prefetch_group<kRows>(sampling, (&row)[1], sampling.columns + start + at);
      const Shorts blend = hn::LoadU(kShorts, job.blends + start + at);
      const Shorts across = blend & shorts(~1);
      const auto has_own_chroma = (blend & overshoot_bit) == shorts(0);
      Shorts sums[3] = {shorts(2), shorts(2), shorts(2)};
      FERRULE_UNROLL
      for (int y = 0; y < kRows; ++y) {
        Sides sides = samples_of(found.pairs[y] + at, found.shuffle);
        auto& [left, right] = sides.of;
        if constexpr (kConverts) {
          right[1] = hn::IfThenElse(has_own_chroma, right[1], left[1]);
          right[2] = hn::IfThenElse(has_own_chroma, right[2], left[2]);
          colors.convert(left);
          colors.convert(right);
        }
        FERRULE_UNROLL
        for (int c = 0; c < kChannels; ++c) {
          const Shorts rise = right[c] - left[c];
          const Shorts line = left[c] + hn::ShiftRight<1>(rise) + hn::MulHigh(rise, across);
          sums[c] += hn::MulHigh(line, downs[y]);
        }
      }
      FERRULE_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        const Shorts intensities = hn::ShiftRight<2>(sums[c]);
        const auto write = [&](auto half, int64_t first) {
          const Vector intensity =
              hn::ConvertTo(kTag, hn::PromoteTo(hn::RebindToSigned<Tag>(), half));
          const Vector element = hn::MulAdd(intensity, gains[c], biases[c]);
          if (first + kLanes <= count) [[likely]] {
            store(element, results[c] + start + first);
          } else if (first < count) {
            store_some(element, results[c] + start + first, count - first);
          }
        };
        write(hn::LowerHalf(hn::Half<ShortTag>(), intensities), at);
        write(hn::UpperHalf(hn::Half<ShortTag>(), intensities), at + kLanes);
      }
    }
  }
}

template <int kRows>
void sample_row_in_colors(const Sampling& sampling, const SampledRow& job) {
  if (sampling.channels == 1) return sample_row<kRows, 1, true>(sampling, job);
  if (sampling.picks[0] < 0) return sample_row<kRows, 3, true>(sampling, job);
  sample_row<kRows, 3, false>(sampling, job);
}

}  // namespace

void sample_picture(const Sampling& sampling, const SampledRow& job) {
  if (sampling.rows[job.row].weight == 0) return sample_row_in_colors<1>(sampling, job);
  sample_row_in_colors<2>(sampling, job);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
