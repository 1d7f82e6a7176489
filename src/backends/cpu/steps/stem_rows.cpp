#include "backends/cpu/steps/stem_rows.h"

#include <algorithm>

#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/packed.h"

namespace ferrule::cpu {

bool suits_stem(const ConvShape& conv, const Kernels& kernels) {
  const ops::WindowAttributes& window = conv.window;
  if (kernels.stem == nullptr || window.kernel_shape.size() != 2 || window.ceil_mode) return false;
  const int64_t stride = window.stride(1);
  return conv.groups == 1 && !conv.is_paired && conv.input_channels <= 8 &&
         conv.taps() * conv.input_channels <= 400 && window.dilation(0) == 1 &&
         window.dilation(1) == 1 && window.stride(0) <= 4 && (stride <= 2 || stride == 4);
}

ir::Dims stem_shape(const ConvShape& conv, const ir::Dims& picture) {
  const ir::Dims nhwc{picture[0], picture[2], picture[3], picture[1]};
  check_input_channels(nhwc, conv.input_channels);
  return windowed_shape(conv.window, nhwc, conv.output_channels);
}

StemRows::StemRows(const Kernels& kernels, const ConvShape& conv, const Shape& picture,
                   const Activation& activation, int64_t most_rows)
    : kernels_(kernels),
      window_(conv.window.place(Shape{picture[2], picture[3]}, conv.window.kernel_shape)),
      activation_(activation),
      channels_(conv.input_channels),
      filters_(conv.output_channels),
      most_rows_(most_rows),
      margin_(round_up(window_.pads_begin[1], 16) - window_.pads_begin[1]) {
  require(suits_stem(conv, kernels), "its algorithm does not fit it");
  constexpr int64_t kMostColumns = 336;
  const int64_t width = std::max<int64_t>(window_.output[1], 1);
  columns_ = round_up(ceil_div(width, ceil_div(width, kMostColumns)), StemRow::kPixelMultiple);
  line_ = round_up(margin_ + extent(1, columns_), 16);
  for (int64_t tap = 0; tap < conv.taps(); ++tap) {
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const int64_t line = tap / window_.kernel[1] * channels_ + channel;
      offsets_.push_back(static_cast<int32_t>(line * line_ + margin_ + tap % window_.kernel[1]));
    }
  }
}

void StemRows::copy_lines(const Task& task, int64_t y, int64_t left, float* lines) const {
  const int64_t height = window_.input[0];
  const int64_t width = window_.input[1];
  const int64_t start = window_.position(1, left, 0) - margin_;
  const int64_t begin = std::clamp<int64_t>(-start, 0, line_);
  const int64_t end = y < 0 || y >= height ? begin : std::clamp(width - start, begin, line_);
  if (begin < end) {
    kernels_.copy(task.pictures + (task.image * channels_ * height + y) * width + start + begin,
                  height * width, lines + begin, line_, channels_, end - begin);
  }
  for (int64_t channel = 0; channel < channels_; ++channel, lines += line_) {
    std::fill(lines, lines + begin, 0.0F);
    std::fill(lines + end, lines + line_, 0.0F);
  }
}

void StemRows::run(const Task& task) const {
  const int64_t width = window_.output[1];
  for (int64_t left = 0; left < width; left += columns_) {
    for (int64_t row = 0, copied = 0; row < task.rows; ++row) {
      for (; copied < extent(0, row + 1); ++copied) {
        copy_lines(task, window_.position(0, task.top, copied), left,
                   task.patch + copied * channels_ * line_);
      }
      // The picture comes from memory, so the rows that the next output row adds are prefetched.
      const int64_t area = element_count(window_.input);
      const int64_t next = window_.position(0, task.top, copied);
      const int64_t floats = window_.strides[0] * window_.strides[1];
      const bool has_next = next >= 0 && next + window_.strides[0] < window_.input[0];
      const int64_t ahead = task.image * channels_ * area + next * window_.input[1] + left * floats;
      kernels_.stem({.input = task.patch + row * window_.strides[0] * channels_ * line_,
                     .offsets = offsets_.data(),
                     .depth = std::ssize(offsets_),
                     .stride = window_.strides[1],
                     .weights = task.weights,
                     .filters = filters_,
                     .bias = task.bias,
                     .activation = activation_,
                     .output = task.output + (row * width + left) * task.output_step,
                     .output_step = task.output_step,
                     .count = std::min(columns_, width - left),
                     .ahead = task.pictures + (has_next ? ahead : 0),
                     .ahead_floats = floats,
                     .planes = has_next ? channels_ : 0,
                     .plane_step = area});
    }
  }
}

}  // namespace ferrule::cpu
