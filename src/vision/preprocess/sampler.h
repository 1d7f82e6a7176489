// The geometry and the colours of preprocessing, which are the same on every device.
#pragma once

#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "base/sampling.h"
#include "vision/preprocess/input_spec.h"

namespace ferrule::vision {

/// Throws unless each option has a value that can be used.
void check(const Preprocessing& options);
/// Throws unless the picture's sizes, planes and strides are consistent.
void check(const Picture& picture);

/// The bytes of one row of a plane, and the number of its rows; zeros if the format lacks it.
struct PlaneSize {
  int64_t row_bytes = 0;
  int64_t rows = 0;
};
PlaneSize plane_size(const Picture& picture, int plane);

/// Turns pictures into inputs of one type, size and layout. One thread uses it at a time.
class Sampler {
 public:
  Sampler(const InputSpec& spec, Preprocessing options);

  const InputSpec& spec() const { return spec_; }
  Placement placement(const Picture& picture) const { return place(picture).placement; }

  /// The kernel's arguments for a picture. They are valid until the next call.
  Sampling plan(const Picture& picture);
  /// Writes the input for a picture to the host's memory.
  void run(const Picture& picture, const cpu::Kernels& kernels, void* result);

 private:
  struct Resized {
    Placement placement;
    int width;
    int height;
  };
  Resized place(const Picture& picture) const;
  void set_colors(const Picture& picture, Sampling& sampling) const;
  void store_line(int row, void* result);

  InputSpec spec_;
  Preprocessing options_;
  std::vector<Taps> columns_;
  std::vector<Taps> rows_;
  std::vector<int16_t> blends_;
  /// A row of the padding value for each channel, because copying is faster than filling.
  std::vector<float> bars_;
  /// One row of each channel, followed by the same row in NHWC (channels-last) order.
  std::vector<float> line_;
};

}  // namespace ferrule::vision
