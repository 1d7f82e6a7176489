// Sums, means and maxima over neighbouring axes.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"
#include "ops/geometry.h"

namespace ferrule::cpu {
namespace {

StepPtr reduce_rows(const Kernels& kernels, const ops::AxisSpan& span, bool is_max, float divisor) {
  const auto reduce = is_max ? kernels.largest : kernels.sum;
  return make_step({"reduce"}, [=](const Launch& launch) {
    launch.team.for_ranges(
        span.outer, kElementsPerTask / span.count, [&](int64_t first, int64_t last, int) {
          for (int64_t row = first; row < last; ++row) {
            launch.output()[row] = reduce(launch.input(0) + row * span.count, span.count) / divisor;
          }
        });
  });
}

/// Reduces chunks of rows, and then their results. That keeps sums short and lets threads share the
/// work.
StepPtr reduce_columns(const Kernels& kernels, const ops::AxisSpan& span, bool is_max,
                       float divisor) {
  const auto reduce = is_max ? kernels.window_max : kernels.window_sum;
  int64_t chunk = 64;
  while (chunk * chunk < span.count) chunk *= 2;
  const int64_t chunks = ceil_div(span.count, chunk);
  const uint64_t scratch = chunks == 1 ? 0 : float_bytes(span.outer * chunks * span.inner);
  return make_step({"reduce", scratch}, [=](const Launch& launch) {
    const auto add_rows = [&](const float* rows, int64_t count, float by, float* total) {
      reduce({rows, 1, 0, count, span.inner, span.inner, by, total});
    };
    float* partial = chunks == 1 ? launch.output() : scratch_floats(launch);
    const int64_t grain = kElementsPerTask / (chunk * span.inner);
    launch.team.for_ranges(span.outer * chunks, grain, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t row = task % chunks * chunk;
        add_rows(launch.input(0) + (task / chunks * span.count + row) * span.inner,
                 std::min(chunk, span.count - row), chunks == 1 ? divisor : 1,
                 partial + task * span.inner);
      }
    });
    for (int64_t i = 0; i < span.outer && chunks > 1; ++i) {
      add_rows(partial + i * chunks * span.inner, chunks, divisor,
               launch.output() + i * span.inner);
    }
  });
}

}  // namespace

StepPtr bind_reduction(const Binding& binding, const Kernels& kernels) {
  const std::optional<ops::AxisSpan> span = ops::reduced_span(binding.rule);
  if (!span || span->count == 0) return nullptr;
  const ir::Node& node = binding.node;
  const bool is_max = node.is("ReduceMax") || node.is("GlobalMaxPool");
  const float divisor = is_max || node.is("ReduceSum") ? 1 : static_cast<float>(span->count);
  return (span->inner == 1 ? reduce_rows : reduce_columns)(kernels, *span, is_max, divisor);
}

}  // namespace ferrule::cpu
