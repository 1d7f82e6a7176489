// Steps that work along the trailing axes: softmax and the norms.
#include <algorithm>
#include <array>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"
#include "ops/geometry.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kShortRow = 12;

/// A step that calls `body(launch, offset, rows)` for ranges of rows of `width` floats, and may
/// work in place.
template <class Body>
StepPtr make_row_step(std::string_view kernel, const Shape& shape, int64_t width, Body body) {
  const int64_t rows = element_count(shape) / width;
  return make_step({kernel, 0, 1}, [=](const Launch& launch) {
    launch.team.for_ranges(
        rows, kElementsPerTask / 2 / width,
        [&](int64_t first, int64_t last, int) { body(launch, first * width, last - first); });
  });
}

using ColumnKernel = decltype(Kernels::softmax_columns);

/// Rows too short to fill SIMD vectors are transposed into columns, a few at a time.
StepPtr softmax_of_short_rows(const Kernels& kernels, ColumnKernel kernel, const Shape& shape,
                              int64_t width) {
  return make_row_step(
      "softmax", shape, width, [=, &kernels](const Launch& launch, int64_t at, int64_t rows) {
        constexpr int64_t kChunk = 128;
        std::array<float, kChunk * kShortRow> turned;  // NOLINT(*-member-init)
        for (; rows > 0; rows -= kChunk, at += kChunk * width) {
          const int64_t count = std::min(rows, kChunk);
          kernels.transpose(launch.input(0) + at, width, turned.data(), kChunk, count, width);
          kernel(turned.data(), turned.data(), width, kChunk, count);
          kernels.transpose(turned.data(), kChunk, launch.output() + at, width, width, count);
        }
      });
}

StepPtr softmax_of_columns(ColumnKernel kernel, int64_t outer, int64_t count, int64_t inner) {
  constexpr int64_t kChunk = 64;
  const int64_t chunks = ceil_div(inner, kChunk);
  const int64_t grain = kElementsPerTask / 2 / (count * std::min(inner, kChunk));
  return make_step({"softmax", 0, 1}, [=](const Launch& launch) {
    launch.team.for_ranges(outer * chunks, grain, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t column = task % chunks * kChunk;
        const int64_t at = task / chunks * count * inner + column;
        kernel(launch.input(0) + at, launch.output() + at, count, inner,
               std::min(kChunk, inner - column));
      }
    });
  });
}

}  // namespace

StepPtr bind_softmax(const Binding& binding, const Kernels& kernels) {
  const Shape shape = binding.input_shape(0);
  const ops::AxisSpan span = ops::softmax_span(binding.rule);
  const bool is_log = binding.node.is("LogSoftmax");
  const ColumnKernel of_columns = is_log ? kernels.log_softmax_columns : kernels.softmax_columns;
  if (span.inner > 1) return softmax_of_columns(of_columns, span.outer, span.count, span.inner);
  const int64_t width = span.count;
  if (width <= kShortRow) return softmax_of_short_rows(kernels, of_columns, shape, width);
  const auto of_rows = is_log ? kernels.log_softmax : kernels.softmax;
  return make_row_step("softmax", shape, width,
                       [=](const Launch& launch, int64_t at, int64_t rows) {
                         of_rows({launch.input(0) + at, launch.output() + at, rows, width, width});
                       });
}

StepPtr bind_normalization(const Binding& binding, const Kernels& kernels) {
  const ir::Node& node = binding.node;
  const Shape shape = binding.input_shape(0);
  const std::optional<int64_t> found = ops::normalized_width(binding.rule);
  if (!found) return nullptr;
  const int64_t width = *found;
  const float epsilon = node.attributes.real("epsilon", 1e-5F);
  const bool centre = node.is("LayerNormalization");
  return make_row_step(
      "normalize", shape, width, [=, &kernels](const Launch& launch, int64_t at, int64_t rows) {
        kernels.normalize({launch.input(0) + at, launch.output() + at, rows, width, launch.input(1),
                           centre ? launch.input(2) : nullptr, epsilon, centre});
      });
}

}  // namespace ferrule::cpu
