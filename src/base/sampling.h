// What a kernel, on any device, is told in order to turn a picture into a tensor.
#pragma once

#include <cstdint>

namespace ferrule {

/// The two neighbours in the picture of one row or one column of the result, as offsets in bytes.
/// A row's and a column's add up to a sample's, whichever way the picture is turned.
struct Taps {
  static constexpr int kWeightBits = 11;

  int32_t plane[2];
  int32_t chroma[2];
  /// Of the second, out of 1 << kWeightBits and less than that. A column's is 0 if both are one.
  int32_t weight;
};

struct Sampling {
  static constexpr int kColorBits = 13;
  /// Half a level, and what the products lose on average by being cut to sixteenths.
  static constexpr int32_t kRounding = 9 << (kColorBits - 4);

  /// Three samples side by side; Y, and U beside V; or three planes.
  enum class Layout : uint8_t { Packed, TwoPlanes, ThreePlanes };

  Layout layout;
  const uint8_t* planes[3];
  /// Before these offsets, a left neighbour can be read at once with what follows it: eight bytes
  /// if packed, or else the next place's samples. They are the least numbers if rows are not
  /// upright.
  int32_t guard;
  int32_t chroma_guard;

  /// The part of the result that shows the picture, and taps for each of its columns and rows.
  int32_t left;
  int32_t top;
  int32_t column_count;
  int32_t row_count;
  const Taps* columns;
  const Taps* rows;

  /// A neighbour's level in a channel is the sum of ((sample - zero) * factor) & mask over its
  /// three samples and kRounding, shifted by kColorBits and held within [0, 255]. The four are
  /// blended in whole numbers that round as OpenCV's do, since a detector's scores can feel half a
  /// level:
  ///   line = ((left << 11) + (right - left) * weight) >> 4
  ///   level = ((upper line * (2048 - weight) >> 16) + (lower line * weight >> 16) + 2) >> 2
  /// The element is level * gain + bias, or `pad` beside the picture.
  int32_t channels;
  int32_t zeros[3];
  int32_t factors[3][3];
  /// It cuts to sixteenths of a level, or to whole ones.
  int32_t mask;
  /// If not negative, the sample that a channel's factors merely pick.
  int32_t picks[3];
  float gain[3];
  float bias[3];
  float pad[3];
};

/// What the CPU's kernel needs besides, for one of the rows that show the picture.
struct SampledRow {
  /// The columns' taps and blends go on to a multiple of this, by repeating the last.
  static constexpr int kPadding = 32;

  int32_t row;
  /// For each column, (weight - 1024) * 32, plus 1 if both neighbours have the same chroma.
  const int16_t* blends;
  float* channels[3];
};

}  // namespace ferrule
