// The parameters of the kernels, on any device, that resize a picture and convert it to a tensor.
#pragma once

#include <cstdint>

namespace ferrule {

/// The two source rows (or columns) that one output row (or column) interpolates between, as byte
/// offsets. A row offset plus a column offset locates a sample, for any orientation of the picture.
struct Taps {
  static constexpr int kWeightBits = 11;

  int32_t plane[2];
  int32_t chroma[2];
  /// The second neighbour's weight, in [0, 1 << kWeightBits). For a column, it is 0 if both
  /// neighbours are the same pixel.
  int32_t weight;
};

struct Sampling {
  static constexpr int kColorBits = 13;
  /// The rounding term: one half, plus the average loss from truncating each term to sixteenths.
  static constexpr int32_t kRounding = 9 << (kColorBits - 4);

  /// Interleaved samples (RGB); a Y plane and an interleaved UV plane (NV12); or planar (I420).
  enum class Layout : uint8_t { Packed, TwoPlanes, ThreePlanes };

  Layout layout;
  const uint8_t* planes[3];
  /// Below these offsets, one load may read a left neighbour together with what follows it: eight
  /// bytes if packed, or else the next pixel's samples. If the rows are not upright, both have the
  /// lowest possible value, which turns such loads off.
  int32_t guard;
  int32_t chroma_guard;

  /// The rectangle of the output that shows the picture, and taps for each of its columns and rows.
  int32_t left;
  int32_t top;
  int32_t column_count;
  int32_t row_count;
  const Taps* columns;
  const Taps* rows;

  /// Colour conversion, in fixed point: a neighbour's value in a channel is kRounding plus the sum
  /// of ((sample - zero) * factor) & mask over its three samples, shifted right by kColorBits and
  /// clamped to [0, 255]. The bilinear blend of the four neighbours rounds exactly as OpenCV's,
  /// because an error of half a grey level can change a detector's scores:
  ///   line = ((left << 11) + (right - left) * weight) >> 4
  ///   value = ((upper line * (2048 - weight) >> 16) + (lower line * weight >> 16) + 2) >> 2
  /// The tensor's element is value * gain + bias, or `pad` outside the picture.
  int32_t channels;
  int32_t zeros[3];
  int32_t factors[3][3];
  /// Truncates each term to sixteenths, or to whole numbers.
  int32_t mask;
  /// If not negative, the channel is just a copy of the sample with this index.
  int32_t picks[3];
  float gain[3];
  float bias[3];
  float pad[3];
};

/// The extra parameters of the CPU's kernel, for one output row inside the picture.
struct SampledRow {
  /// The columns' taps and blends are padded to a multiple of this, by repeating the last.
  static constexpr int kPadding = 32;

  int32_t row;
  /// For each column, (weight - 1024) * 32, plus 1 if both neighbours have the same chroma.
  const int16_t* blends;
  float* channels[3];
};

}  // namespace ferrule
