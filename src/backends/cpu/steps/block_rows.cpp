// An inverted residual block, computed one row of the image at a time. Each thread keeps the
// expanded rows that the depthwise window needs in a ring buffer.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/block.h"
#include "backends/cpu/steps/depthwise.h"
#include "backends/cpu/steps/stem_rows.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

std::optional<StemRows> stem_of(const BlockLayers& layers, const Binding& binding,
                                const Kernels& kernels) {
  if (!layers.stem) return std::nullopt;
  return StemRows(kernels, *layers.stem, binding.input_shape(0), layers.expansion.activation, 1);
}

class RowBlockStep final : public runtime::Step {
 public:
  RowBlockStep(const BlockLayers& layers, const Binding& binding, const Kernels& kernels)
      : layers_(layers),
        stem_(stem_of(layers, binding, kernels)),
        rows_{kernels,
              layers.conv.window.place(
                  stem_ ? stem_->window().output : Ints(middle_axes(binding.input_shape(0))),
                  layers.conv.window.kernel_shape),
              layers.conv.groups},
        images_(binding.input_shape(0)[0]),
        threads_(binding.threads),
        input_step_(std::max(layers.expansion.channels, binding.input_pitch(0))),
        output_step_(std::max(layers.projection.channels, binding.output_pitch())),
        slots_(
            layers.expansion.exists
                ? std::min((window().kernel[0] - 1) * window().dilations[0] + 1, window().input[0])
                : 0),
        slot_bytes_(float_bytes(window().input[1] * rows_.channels)),
        tag_bytes_(float_bytes(2 * slots_)),
        thread_bytes_(tag_bytes_ + slots_ * slot_bytes_ +
                      (layers.projection.exists ? float_bytes(width() * rows_.channels) : 0)) {
    const auto gemm = [&](const BlockPointwise& layer, int64_t rows, int64_t step, int64_t depth,
                          int64_t columns) {
      LayerGemm made(kernels, layer.is_paired, RowLayout::matrix(rows, step), {0}, depth, columns,
                     1);
      gemm_bytes_ = std::max(gemm_bytes_, made.thread_bytes());
      return made;
    };
    if (stem_) {
      gemm_bytes_ = stem_->patch_bytes();
    } else if (layers.expansion.exists && window().input[1] > 0) {
      expand_.emplace(gemm(layers.expansion, window().input[1], input_step_,
                           layers.expansion.channels, rows_.channels));
    }
    if (layers.projection.exists) {
      project_.emplace(gemm(layers.projection, width(), rows_.channels, rows_.channels,
                            layers.projection.channels));
    }
    if (!layers.expansion.exists) rows_.input_step = input_step_;
    if (!layers.projection.exists) rows_.output_step = output_step_;
    pitched_inputs = stem_ ? 0 : 1;
    has_pitched_outputs = !layers.pools && !binding.rule.has(ops::kResidualInput);
    kernel = "block";
    scratch_bytes = thread_bytes_ * threads_ +
                    (layers.pools ? float_bytes(images_ * height() * rows_.channels) : 0);
    cache_block_bytes = gemm_bytes_ * threads_;
    in_place_inputs = 1U << ops::kResidualInput;
  }

  void run(const Launch& launch) const override {
    for (int thread = 0; thread < threads_; ++thread) std::fill_n(tags(launch, thread), slots_, -1);
    const int64_t grain = kElementsPerTask / 2 / (width() * rows_.channels);
    launch.team.for_ranges(images_ * height(), grain, [&](int64_t first, int64_t last, int thread) {
      for (int64_t line = first; line < last; ++line) run_line(launch, line, thread);
    });
    for (int64_t image = 0; layers_.pools && image < images_; ++image) {
      sum_pixels(row_sums(launch, image * height()), height(),
                 static_cast<float>(height() * width()), launch.output(1) + image * rows_.channels);
    }
  }

 private:
  const ops::Window& window() const { return rows_.window; }
  int64_t height() const { return window().output[0]; }
  int64_t width() const { return window().output[1]; }

  // A thread's scratch memory holds a tag for each slot (the input row that is in it), the slots,
  // and one row of the depthwise result.
  int64_t* tags(const Launch& launch, int thread) const {
    return reinterpret_cast<int64_t*>(launch.scratch + thread * thread_bytes_);
  }
  float* slot(const Launch& launch, int thread, int64_t index) const {
    return scratch_floats(launch, thread * thread_bytes_ + tag_bytes_ + index * slot_bytes_);
  }
  float* row_sums(const Launch& launch, int64_t line) const {
    return scratch_floats(launch, threads_ * thread_bytes_) + line * rows_.channels;
  }

  void sum_pixels(const float* pixels, int64_t count, float divisor, float* sums) const {
    rows_.kernels.window_sum({pixels, 1, 0, count, rows_.channels, rows_.channels, divisor, sums});
  }

  /// Returns a row of the depthwise convolution's input. `line` counts rows through all images.
  const float* middle_row(const Launch& launch, int64_t line, int thread) const {
    const auto input = [&] { return launch.input(0) + line * window().input[1] * input_step_; };
    if (!expand_ && !stem_) return input();
    float* row = slot(launch, thread, line % slots_);
    if (std::exchange(tags(launch, thread)[line % slots_], line) == line) return row;
    const float* weights = launch.input(kExpansion.weights);
    const float* bias = launch.input(kExpansion.bias);
    std::byte* scratch = launch.cache_blocks + thread * gemm_bytes_;
    if (stem_) {
      stem_->run({launch.input(0), weights, bias, line / window().input[0],
                  line % window().input[0], 1, row, rows_.channels,
                  reinterpret_cast<float*>(scratch)});
    } else if (expand_) {
      expand_->run(
          {input(), weights, row, rows_.channels, bias, nullptr, layers_.expansion.activation},
          scratch);
    }
    return row;
  }

  void run_line(const Launch& launch, int64_t line, int thread) const {
    const int64_t top = line / height() * window().input[0];
    const int64_t at = line * width() * output_step_;
    float* filtered = project_ ? slot(launch, thread, slots_) : launch.output() + at;
    rows_.run(
        line % height(), 0, width(),
        [&](int64_t row) { return middle_row(launch, top + row, thread); }, launch.input(1),
        launch.input(ops::kBiasInput), layers_.activation, filtered);
    if (layers_.pools) sum_pixels(filtered, width(), 1, row_sums(launch, line));
    if (!project_) return;
    project_->run({filtered, launch.input(kProjection.weights), launch.output() + at, output_step_,
                   launch.input(kProjection.bias), shifted(launch.input(ops::kResidualInput), at),
                   layers_.projection.activation},
                  launch.cache_blocks + thread * gemm_bytes_);
  }

  const BlockLayers& layers_;
  std::optional<StemRows> stem_;
  DepthwiseRows rows_;
  int64_t images_;
  int threads_;
  int64_t input_step_;
  int64_t output_step_;
  int64_t slots_;  ///< The expanded rows that a thread keeps.
  uint64_t slot_bytes_;
  uint64_t tag_bytes_;
  uint64_t thread_bytes_;
  uint64_t gemm_bytes_ = 0;  ///< For each thread.
  std::optional<LayerGemm> expand_;
  std::optional<LayerGemm> project_;
};

}  // namespace

StepPtr bind_block_by_rows(const BlockLayers& layers, const Binding& binding,
                           const Kernels& kernels) {
  return std::make_unique<RowBlockStep>(layers, binding, kernels);
}

}  // namespace ferrule::cpu
