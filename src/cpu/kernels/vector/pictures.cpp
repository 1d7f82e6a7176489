// Resizing, converting and normalising a picture in one pass.
#include "cpu/kernels/vector/vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

constexpr int kStretch = 64;

/// For a stretch of the result: each pixel's four neighbours, with their three samples in the low
/// bytes. Plain loads collect them, as gathers are slower on many CPUs.
struct Neighbours {
  alignas(64) int32_t pixels[2][2][kStretch];
  alignas(64) int32_t weights[kStretch];
};

template <class T>
FERRULE_INLINE int32_t bytes_at(const uint8_t* address) {
  T bytes;
  std::memcpy(&bytes, address, sizeof(bytes));
  return bytes;
}

/// `read` takes a pixel's offsets in the first plane and in the others.
template <class Read>
FERRULE_INLINE void collect(const Taps& row, const Taps* columns, int64_t count, Neighbours& found,
                            const Read& read) {
  const int64_t plane[2] = {row.plane[0], row.plane[1]};
  const int64_t chroma[2] = {row.chroma[0], row.chroma[1]};
  for (int64_t i = 0; i < count; ++i) {
    const Taps column = columns[i];
    found.weights[i] = column.weight;
    FERRULE_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const int y = corner / 2;
      const int x = corner % 2;
      found.pixels[y][x][i] = read(plane[y] + column.plane[x], chroma[y] + column.chroma[x]);
    }
  }
}

void collect_stretch(const Sampling& sampling, const Taps& row, const Taps* columns, int64_t count,
                     Neighbours& found) {
  const uint8_t* first = sampling.planes[0];
  const uint8_t* second = sampling.planes[1];
  const uint8_t* third = sampling.planes[2];
  if (sampling.layout == Sampling::Layout::ThreePlanes) {
    return collect(row, columns, count, found, [=](int64_t at, int64_t chroma) {
      return first[at] | second[chroma] << 8 | third[chroma] << 16;
    });
  }
  if (sampling.layout == Sampling::Layout::TwoPlanes) {
    return collect(row, columns, count, found, [=](int64_t at, int64_t chroma) {
      return first[at] | bytes_at<uint16_t>(second + chroma) << 8;
    });
  }
  // Offsets rise or fall all along a row, so the greatest is at one of its ends.
  bool is_safe = true;
  for (const int32_t y : row.plane) {
    for (int x = 0; x < 2; ++x) {
      is_safe &= y + columns[0].plane[x] < sampling.guard &&
                 y + columns[count - 1].plane[x] < sampling.guard;
    }
  }
  if (is_safe) {
    return collect(row, columns, count, found,
                   [=](int64_t at, int64_t) { return bytes_at<int32_t>(first + at); });
  }
  collect(row, columns, count, found, [=](int64_t at, int64_t) {
    return bytes_at<uint16_t>(first + at) | first[at + 2] << 16;
  });
}

using IntegerTag = hn::RebindToSigned<Tag>;
using Integers = hn::Vec<IntegerTag>;
constexpr IntegerTag kIntegers;

FERRULE_INLINE Integers sample_of(Integers pixels, int sample) {
  return hn::ShiftRightSame(pixels, 8 * sample) & hn::Set(kIntegers, 0xFF);
}

FERRULE_INLINE Integers whole(int32_t value) { return hn::Set(kIntegers, value); }

/// Replaces pixels by their levels, with channel c in byte c.
template <int kChannels>
void convert_pixels(const Sampling& sampling, int32_t* pixels, int64_t count) {
  const Sampling own = sampling;  // Stores cannot change a copy, so it stays in registers.
  for (int64_t at = 0; at < count; at += kLanes) {
    const Integers given = hn::Load(kIntegers, pixels + at);
    const auto term = [&](int c, int i) {
      return ((sample_of(given, i) - whole(own.zeros[i])) * whole(own.factors[c][i])) &
             whole(own.mask);
    };
    // Three channels come only from YUV, where Y counts alike in all.
    const Integers first = term(0, 0) + whole(1 << (Sampling::kColorBits - 1));
    Integers levels = whole(0);
    FERRULE_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const Integers level = hn::ShiftRight<Sampling::kColorBits>(first + term(c, 1) + term(c, 2));
      levels |= hn::ShiftLeftSame(hn::Min(hn::Max(level, whole(0)), whole(255)), 8 * c);
    }
    hn::Store(levels, kIntegers, pixels + at);
  }
}

/// Writes a stretch of the channel that is in byte `sample`.
FERRULE_INLINE void blend_stretch(const Neighbours& found, int sample, int32_t down, float gain,
                                  float bias, int64_t count, float* result) {
  const int32_t downs[2] = {(1 << Taps::kWeightBits) - down, down};
  for_each_vector(count, [&](auto part) {
    const Integers across = hn::Load(kIntegers, found.weights + part.at);
    Integers sum = whole(2);
    FERRULE_UNROLL
    for (int y = 0; y < 2; ++y) {
      const Integers left = sample_of(hn::Load(kIntegers, found.pixels[y][0] + part.at), sample);
      const Integers right = sample_of(hn::Load(kIntegers, found.pixels[y][1] + part.at), sample);
      const Integers line =
          hn::ShiftRight<4>(hn::ShiftLeft<Taps::kWeightBits>(left) + (right - left) * across);
      sum += hn::ShiftRight<16>(line * whole(downs[y]));
    }
    part.write(hn::MulAdd(hn::ConvertTo(kTag, hn::ShiftRight<2>(sum)), splat(gain), splat(bias)),
               result);
  });
}

}  // namespace

void sample_picture(const Sampling& sampling, int32_t row, float* const* channels) {
  const Taps& taps = sampling.rows[row];
  Neighbours found{};
  for (int64_t start = 0; start < sampling.column_count; start += kStretch) {
    const int64_t count = smaller(kStretch, sampling.column_count - start);
    collect_stretch(sampling, taps, sampling.columns + start, count, found);
    const bool is_plain = sampling.picks[0] >= 0;
    for (int corner = 0; corner < 4 && !is_plain; ++corner) {
      (sampling.channels == 1
           ? convert_pixels<1>
           : convert_pixels<3>)(sampling, found.pixels[corner / 2][corner % 2], count);
    }
    for (int c = 0; c < sampling.channels; ++c) {
      blend_stretch(found, is_plain ? sampling.picks[c] : c, taps.weight, sampling.gain[c],
                    sampling.bias[c], count, channels[c] + start);
    }
  }
}

}  // namespace ferrule::cpu::FERRULE_TARGET
