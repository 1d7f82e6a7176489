// Where the tiles of a Winograd convolution lie.
#pragma once

#include <algorithm>
#include <array>

#include "backends/cpu/steps/conv.h"

namespace ferrule::cpu {

struct WinogradPlace {
  WinogradTile input;
  WinogradTile output;
  /// The size of the part of the output tile that lies inside the image. It may be empty.
  int64_t rows;
  int64_t columns;
  /// The output's image, or in a video its frame, counting through the batch.
  int64_t image;
  /// Where the tile's image starts: in pixels of an input frame, and in elements of the output.
  int64_t first_pixel;
  int64_t first_result;
};

/// A dilation of d makes d interleaved images along its axis, each of which is convolved without
/// one.
class WinogradTiles {
 public:
  WinogradTiles(const ConvProblem& problem, int size)
      : conv_(problem.conv),
        window_(problem.window),
        input_step_(problem.input_step),
        output_step_(problem.output_step),
        size_(size),
        images_(problem.batch) {
    const ops::Window& window = problem.window;
    if (window.rank() == 3) images_ *= window.output[0];
    for (size_t i = 0; i < 2; ++i) {
      const size_t axis = window.rank() - 2 + i;
      axes_[i] = {window.input[axis], window.output[axis], window.pads_begin[axis],
                  window.dilations[axis], along(window.output[axis], window.dilations[axis], size)};
    }
  }

  /// The number of tiles along an axis of the output.
  static int64_t along(int64_t output, int64_t dilation, int size) {
    return std::min(dilation, output) * ceil_div(ceil_div(output, dilation), size);
  }

  int64_t count() const { return images_ * axes_[0].tiles * axes_[1].tiles; }
  int64_t images() const { return images_; }
  int64_t frame_pixels() const { return axes_[0].input * axes_[1].input; }

  /// The input frame that a frame of the kernel reads for an output image, or -1 in the padding.
  int64_t input_frame(int64_t image, int64_t frame) const {
    if (window_.rank() == 2) return image;
    const int64_t position = window_.position(0, image % window_.output[0], frame);
    if (position < 0 || position >= window_.input[0]) return -1;
    return image / window_.output[0] * window_.input[0] + position;
  }

  /// The steps are those between the planes of the transformed input and output.
  WinogradPlace place(int64_t tile, int64_t input_step, int64_t output_step) const {
    const auto& [down, across] = axes_;
    const Span y = span(down, tile / across.tiles % down.tiles);
    const Span x = span(across, tile % across.tiles);
    const int64_t image = tile / across.tiles / down.tiles;
    return {
        {size_, conv_.input_channels / conv_.groups, input_step, y.input_start, x.input_start,
         y.input_size, x.input_size, down.dilation * across.input, across.dilation, input_step_},
        {size_, conv_.output_channels / conv_.groups, output_step, y.output_start, x.output_start,
         y.output_size, x.output_size, down.dilation * across.output, across.dilation,
         output_step_},
        std::min<int64_t>(size_, y.output_size - y.output_start),
        std::min<int64_t>(size_, x.output_size - x.output_start),
        image,
        y.input_phase * across.input + x.input_phase,
        ((image * down.output + y.output_phase) * across.output + x.output_phase) * output_step_};
  }

 private:
  struct Axis {
    int64_t input;
    int64_t output;
    int64_t pad;
    int64_t dilation;
    int64_t tiles;
  };

  /// Along one axis: which of the interleaved images a tile is in, its size, and the tile's start.
  struct Span {
    int64_t input_phase;
    int64_t input_size;
    int64_t input_start;
    int64_t output_phase;
    int64_t output_size;
    int64_t output_start;
  };

  Span span(const Axis& axis, int64_t tile) const {
    const int64_t step = axis.dilation;
    if (step == 1) return {0, axis.input, tile * size_ - axis.pad, 0, axis.output, tile * size_};
    const int64_t phase = tile % std::min(step, axis.output);
    const int64_t start = tile / std::min(step, axis.output) * size_;
    const int64_t margin = (axis.pad - phase + step - 1) / step;
    const int64_t input_phase = phase - axis.pad + margin * step;
    return {input_phase, (axis.input - input_phase + step - 1) / step, start - margin,
            phase,       ceil_div(axis.output - phase, step),          start};
  }

  const ConvShape& conv_;
  ops::Window window_;
  int64_t input_step_;
  int64_t output_step_;
  int size_;
  int64_t images_;
  std::array<Axis, 2> axes_{};
};

}  // namespace ferrule::cpu
