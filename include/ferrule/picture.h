#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace ferrule {

/// Pixels of 8 bits a sample, in the host's memory. Copies share them, and nothing changes them.
struct Picture {
  /// NV12 has a plane of Y and one of U and V in turn; I420 has planes of Y, U and V. Both have one
  /// U and V for each 2 x 2 pixels.
  enum class Format { RGB, BGR, NV12, I420 };
  enum class Matrix { BT601, BT709, BT2020 };

  Format format = Format::RGB;
  /// As stored, before `orientation`.
  int width = 0;
  int height = 0;
  std::array<const uint8_t*, 3> planes{};
  /// The bytes from one row of each plane to the next; those of U and V must be equal.
  std::array<ptrdiff_t, 3> strides{};
  /// What Y, U and V mean. Unless the range is full, black is 16 and white 235.
  Matrix matrix = Matrix::BT601;
  bool is_full_range = false;
  /// Whether each product on the way to RGB is rounded down, which darkens by about 1 in 255.
  /// FFmpeg does so on x86; video sources set this, so that a model sees what it would through
  /// OpenCV.
  bool rounds_down = false;
  /// As in EXIF: 1 is upright, and 6, 3 and 8 are shown turned clockwise by 90, 180 and 270
  /// degrees. 2, 4, 5 and 7 are mirrored.
  int orientation = 1;
  /// What keeps the pixels alive; null for memory that is only borrowed.
  std::shared_ptr<const void> owner;

  int upright_width() const { return orientation < 5 ? width : height; }
  int upright_height() const { return orientation < 5 ? height : width; }
};

}  // namespace ferrule
