// Copies between a tensor and its parts along one axis: Concat, Split, and the like Slices. The
// plan puts most parts inside the whole, and those are then left alone.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

using runtime::Partition;

StepPtr bind_parts(const Binding& binding, const Kernels& kernels, bool joins) {
  const Shape whole = joins ? binding.output_shape() : binding.input_shape(0);
  const size_t axis =
      normalize_axis(binding.node.attributes.integer("axis", joins ? 1 : 0), whole.size());
  Partition partition{joins, product(whole, 0, axis), product(whole, axis, whole.size())};
  int64_t start = 0;
  for (size_t i = 0; i < (joins ? binding.rule.input_count() : binding.rule.output_count()); ++i) {
    if (!(joins ? binding.rule.has(i) : binding.rule.wants(i))) return nullptr;
    const Shape part = joins ? binding.input_shape(i) : binding.output_shape(i);
    if (part.size() != whole.size()) return nullptr;
    partition.parts.push_back({start, product(part, axis, part.size())});
    start += partition.parts.back().width;
  }
  if (start != partition.width) return nullptr;
  return bind_partition(binding, kernels, std::move(partition), axis + 1 == whole.size());
}

}  // namespace

StepPtr bind_partition(const Binding& binding, const Kernels& kernels, Partition partition,
                       bool is_on_last_axis) {
  const bool joins = partition.joins;
  const int64_t rows = partition.rows;
  const int64_t whole_step =
      std::max(partition.width, joins ? binding.output_pitch() : binding.input_pitch(0));
  std::vector<int64_t> steps;
  for (size_t i = 0; i < partition.parts.size(); ++i) {
    steps.push_back(std::max(partition.parts[i].width,
                             joins ? binding.input_pitch(i) : binding.output_pitch(i)));
  }
  const int64_t start = partition.parts.front().start;
  const int64_t width = partition.parts.back().start + partition.parts.back().width - start;
  // A few long rows are cut along their length too.
  const int64_t pieces = rows >= 16 ? 1 : std::max<int64_t>(width / kElementsPerTask, 1);

  StepPtr step = make_step({"copy"}, [=, &kernels, parts = partition.parts](const Launch& launch) {
    const auto copy = [&](int64_t row, int64_t count, int64_t begin, int64_t end) {
      size_t i =
          std::ranges::upper_bound(parts, begin, {}, &Partition::Part::start) - parts.begin() - 1;
      for (; i < parts.size() && parts[i].start < end; ++i) {
        const int64_t column = std::max(begin, parts[i].start);
        const int64_t columns = std::min(end, parts[i].start + parts[i].width) - column;
        if (columns == 0) continue;
        const int64_t in_whole = row * whole_step + column;
        const int64_t in_part = row * steps[i] + column - parts[i].start;
        const float* from = joins ? launch.input(i) + in_part : launch.input(0) + in_whole;
        float* to = joins ? launch.output() + in_whole : launch.output(i) + in_part;
        if (from == to) continue;
        kernels.copy(from, joins ? steps[i] : whole_step, to, joins ? whole_step : steps[i], count,
                     columns);
      }
    };
    if (pieces == 1) {
      launch.team.for_ranges(rows, kElementsPerTask / width, [&](int64_t first, int64_t last, int) {
        copy(first, last - first, start, start + width);
      });
    } else {
      launch.team.for_each(rows * pieces, [&](int64_t task, int) {
        const int64_t piece = task % pieces;
        copy(task / pieces, 1, start + width * piece / pieces,
             start + width * (piece + 1) / pieces);
      });
    }
  });
  step->pitched_inputs = is_on_last_axis ? ~0U : 0;
  step->has_pitched_outputs = is_on_last_axis;
  if (is_on_last_axis || rows == 1) step->partition = std::move(partition);
  return step;
}

StepPtr bind_concat(const Binding& binding, const Kernels& kernels) {
  return bind_parts(binding, kernels, /*joins=*/true);
}

StepPtr bind_split(const Binding& binding, const Kernels& kernels) {
  return bind_parts(binding, kernels, /*joins=*/false);
}

}  // namespace ferrule::cpu
