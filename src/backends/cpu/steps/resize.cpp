// Resize, one axis at a time.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"
#include "ops/vision/resample.h"

namespace ferrule::cpu {
namespace {

/// Resizes the middle axis of outer x size x inner elements.
struct AxisPass {
  ops::ResizePass taps;  ///< With its indices multiplied by `inner`.
  int64_t outer;
  int64_t from;
  int64_t to;
  int64_t inner;
  /// The result's rows of `length` floats, which divides `inner`, are `pitch` apart.
  int64_t length = inner;
  int64_t pitch = inner;

  void run(const Kernels& kernels, const float* x, float* y, Team& team) const {
    team.for_ranges(outer * to, kElementsPerTask / inner, [&](int64_t line, int64_t last, int) {
      for (int64_t block = line / to; line < last; ++block) {
        const int64_t end = std::min(last, (block + 1) * to);
        run_lines(kernels, x + block * from * inner, y + block * to * (inner / length) * pitch,
                  line - block * to, end - block * to);
        line = end;
      }
    });
  }

  void run_lines(const Kernels& kernels, const float* x, float* y, int64_t first,
                 int64_t last) const {
    const int64_t width = taps.width;
    if (inner == 1) return run_elements(x, y, first, last);
    const int64_t rows = inner / length;
    for (int64_t i = first; i < last; ++i) {
      const int64_t* offsets = &taps.indices[i * width];
      float* line = y + i * rows * pitch;
      if (width == 1) kernels.copy(x + *offsets, length, line, pitch, rows, length);
      for (int64_t row = 0; width > 1 && row < rows; ++row) {
        kernels.blend(x + row * length, offsets, &taps.weights[i * width], width,
                      line + row * pitch, length);
      }
    }
  }

  void run_elements(const float* x, float* y, int64_t first, int64_t last) const {
    const int64_t* offsets = taps.indices.data();
    const float* weights = taps.weights.data();
    const auto blend = [&](auto width) {
      for (int64_t i = first; i < last; ++i) {
        float sum = 0;
        for (int64_t t = i * width; t < (i + 1) * width; ++t) {
          if (weights[t] != 0) sum += x[offsets[t]] * weights[t];
        }
        y[i] = sum;
      }
    };
    if (taps.width == 1) {
      for (int64_t i = first; i < last; ++i) y[i] = x[offsets[i]];
    } else if (taps.width == 2) {
      blend(std::integral_constant<int64_t, 2>());
    } else {
      blend(taps.width);
    }
  }
};

}  // namespace

StepPtr bind_resize(const Binding& binding, const Kernels& kernels) {
  auto tables = ops::resize_passes(binding.op, binding.rule);
  if (!tables) return nullptr;
  // With no passes, every axis stays as it is.
  if (tables->empty()) return bind_expand(binding, kernels);
  Shape shape = binding.input_shape(0);
  std::vector<AxisPass> passes;
  uint64_t between = 0;  // The bytes of the largest intermediate.
  for (ops::ResizePass& taps : *tables) {
    if (!passes.empty()) between = std::max(between, float_bytes(element_count(shape)));
    const size_t axis = taps.axis;
    const int64_t inner = product(shape, axis + 1, shape.size());
    for (int64_t& index : taps.indices) index *= inner;
    const int64_t from = std::exchange(shape[axis], binding.output_shape()[axis]);
    passes.push_back({std::move(taps), product(shape, 0, axis), from, shape[axis], inner});
  }
  const uint64_t scratch = between * std::min<size_t>(passes.size() - 1, 2);
  const StepTraits traits{
      .kernel = "resize", .scratch_bytes = scratch, .has_pitched_outputs = passes.back().inner > 1};
  if (binding.output_pitch() > 0) {
    passes.back().length = shape.back();
    passes.back().pitch = binding.output_pitch();
  }
  return make_step(traits, [&kernels, between, passes = std::move(passes)](const Launch& launch) {
    const float* from = launch.input(0);
    for (size_t i = 0; i < passes.size(); ++i) {
      float* to =
          i + 1 == passes.size() ? launch.output() : scratch_floats(launch, i % 2 * between);
      passes[i].run(kernels, from, to, launch.team);
      from = to;
    }
  });
}

}  // namespace ferrule::cpu
