// An inverted residual block without a projection, computed a slice of channels at a time. This
// suits a small image, whose rows are too short to share between threads and whose weights are too
// large to read again for each row.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/block.h"
#include "backends/cpu/steps/depthwise.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

/// Only the paired kernel has narrower panels to offer when the threads are many.
int64_t slice_width(const BlockLayers& layers, const Kernels& kernels, int64_t pixels,
                    int threads) {
  if (layers.expansion.is_paired && layers.conv.groups < 128 * threads) return PairedLayout::kNr;
  return round_up(pixels > 100 ? 32 : 64, kernels.gemm->tile.nr);
}

class SlicedBlockStep final : public runtime::Step {
 public:
  SlicedBlockStep(const BlockLayers& layers, const Binding& binding, const Kernels& kernels)
      : layers_(layers),
        images_(binding.input_shape(0)[0]),
        pixels_(element_count(middle_axes(binding.input_shape(0)))),
        input_step_(std::max(layers.expansion.channels, binding.input_pitch(0))),
        width_(slice_width(layers, kernels, pixels_, binding.threads)),
        slices_(ceil_div(layers.conv.groups, width_)),
        slice_weights_(packed_size(*kernels.gemm, layers.expansion.channels, width_)),
        slice_bytes_(float_bytes(pixels_ * width_)) {
    const ConvShape& conv = layers.conv;
    const int64_t depth = layers.expansion.channels;
    for (const int64_t width : {width_, conv.groups - (slices_ - 1) * width_}) {
      kinds_.push_back(
          {Gemm(*kernels.gemm, RowLayout::matrix(pixels_, input_step_), {0}, depth, width, 1),
           {kernels,
            conv.window.place(middle_axes(binding.input_shape(0)), conv.window.kernel_shape), width,
            conv.groups, 1, width, std::max(conv.groups, binding.output_pitch())}});
    }
    if (layers.expansion.is_paired) {
      paired_.emplace(paired_kernel(kernels), RowLayout::matrix(pixels_, input_step_),
                      std::vector<int64_t>{0}, depth, conv.groups, 1, /*is_sliced=*/true);
      paired_bytes_ = paired_->slices_scratch_bytes();
    }
    cache_block_bytes = paired_bytes_ * binding.threads;
    pitched_inputs = 1;
    has_pitched_outputs = !layers.pools;
    kernel = "block_slices";
    scratch_bytes = slice_bytes_ * binding.threads;
  }

  void run(const Launch& launch) const override {
    for (int thread = 0; paired_ && thread < launch.team.size(); ++thread) {
      paired_->reset_slices(launch.cache_blocks + thread * paired_bytes_);
    }
    launch.team.for_each(images_ * slices_, [&](int64_t task, int thread) {
      run_slice(launch, task / slices_, task % slices_, thread);
    });
  }

 private:
  struct Slice {
    Gemm expand;
    DepthwiseRows rows;
  };

  void run_slice(const Launch& launch, int64_t image, int64_t slice, int thread) const {
    float* expanded = scratch_floats(launch, thread * slice_bytes_);
    const auto& [expand, rows] = kinds_[slice + 1 == slices_ ? 1 : 0];
    const int64_t channel = slice * width_;
    GemmOperands operands{launch.input(0) + image * pixels_ * input_step_,
                          launch.input(kExpansion.weights),
                          expanded,
                          rows.channels,
                          shifted(launch.input(kExpansion.bias), channel),
                          nullptr,
                          layers_.expansion.activation};
    if (paired_) {
      paired_->run_slice(operands, channel, rows.channels,
                         launch.cache_blocks + thread * paired_bytes_);
    } else {
      operands.packed_b += slice * slice_weights_;
      expand.run(operands);
    }

    const int64_t height = rows.window.output[0];
    const int64_t width = rows.window.output[1];
    const int64_t row_step = width * rows.output_step;
    const int64_t input_step = rows.window.input[1] * rows.channels;
    float* output = launch.output() + image * height * row_step + channel;
    for (int64_t y = 0; y < height; ++y) {
      rows.run(
          y, 0, width, [&](int64_t row) { return expanded + row * input_step; },
          launch.input(1) + channel, shifted(launch.input(ops::kBiasInput), channel),
          layers_.activation, output + y * row_step);
    }
    if (!layers_.pools) return;
    rows.kernels.window_sum({output, height, row_step, width, rows.all_channels, rows.channels,
                             static_cast<float>(height * width),
                             launch.output(1) + image * rows.all_channels + channel});
  }

  const BlockLayers& layers_;
  int64_t images_;
  int64_t pixels_;
  int64_t input_step_;
  int64_t width_;  ///< The channels of a slice, a multiple of NR.
  int64_t slices_;
  int64_t slice_weights_;  ///< The floats of packed weights for one slice.
  uint64_t slice_bytes_;
  std::vector<Slice> kinds_;  ///< A whole slice, and the last.
  /// Takes the place of the slices' own GEMMs if the weights are paired.
  std::optional<PairedGemm> paired_;
  uint64_t paired_bytes_ = 0;  ///< For each thread.
};

}  // namespace

bool suits_slices(const Shape& input, int64_t channels) {
  const int64_t pixels = input[1] * input[2];
  return pixels > 0 && pixels <= 400 && channels >= 128 &&
         pixels * input[3] * int64_t{sizeof(float)} <= level2_cache_bytes() / 2;
}

StepPtr bind_block_by_slices(const BlockLayers& layers, const Binding& binding,
                             const Kernels& kernels) {
  return std::make_unique<SlicedBlockStep>(layers, binding, kernels);
}

}  // namespace ferrule::cpu
