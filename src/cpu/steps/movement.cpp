// Transpose, Concat and Split.
#include <algorithm>

#include "cpu/machine.h"
#include "cpu/steps/steps.h"
#include "ops/tensor/transpose.h"

namespace ferrule::cpu {
namespace {

struct Axis {
  int64_t size = 1;
  int64_t from_step = 0;
  int64_t to_step = 0;
};

/// The axes of a transpose's result, less those of size 1, with those that stay together merged.
std::vector<Axis> merged_axes(const Shape& from, const Shape& to, const Ints& permutation) {
  const Ints from_strides = strides_of(from);
  const Ints to_strides = strides_of(to);
  std::vector<Axis> axes;
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i] == 1) continue;
    Axis axis{to[i], from_strides[permutation[i]], to_strides[i]};
    if (!axes.empty() && axes.back().from_step == axis.size * axis.from_step) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

/// Copies between one tensor and the parts that lie side by side in it along an axis.
StepPtr bind_parts(const Binding& binding, const Kernels& kernels, bool joins) {
  const Shape whole = joins ? binding.output_shape() : binding.input_shape(0);
  const size_t axis =
      normalize_axis(binding.node.attributes.integer("axis", joins ? 1 : 0), whole.size());
  std::vector<int64_t> widths;
  for (size_t i = 0; i < (joins ? binding.rule.input_count() : binding.rule.output_count()); ++i) {
    if (!(joins ? binding.rule.has(i) : binding.rule.wants(i))) return nullptr;
    const Shape part = joins ? binding.input_shape(i) : binding.output_shape(i);
    if (part.size() != whole.size()) return nullptr;
    widths.push_back(product(part, axis, part.size()));
  }
  const int64_t rows = product(whole, 0, axis);
  const int64_t width = product(whole, axis, whole.size());
  return make_step({"copy"}, [=, &kernels](const Launch& launch) {
    launch.team.for_ranges(rows, kElementsPerTask / width, [&](int64_t first, int64_t last, int) {
      int64_t at = first * width;
      for (size_t i = 0; i < widths.size(); at += widths[i++]) {
        const int64_t part = widths[i];
        if (part == 0) continue;
        if (joins) {
          kernels.copy(launch.input(i) + first * part, part, launch.output() + at, width,
                       last - first, part);
        } else {
          kernels.copy(launch.input(0) + at, width, launch.output(i) + first * part, part,
                       last - first, part);
        }
      }
    });
  });
}

}  // namespace

// Two axes make a plane that a kernel copies or transposes; the others, and bands of the plane's
// longer side, are shared between threads.
StepPtr bind_transpose(const Binding& binding, const Kernels& kernels) {
  const Shape from = binding.input_shape(0);
  std::vector<Axis> outer = merged_axes(from, binding.output_shape(),
                                        ops::transpose_permutation(binding.node, from.size()));
  const auto take = [&](std::vector<Axis>::iterator which) {
    const Axis axis = *which;
    outer.erase(which);
    return axis;
  };
  const auto is_dense = [](const Axis& axis) { return axis.from_step == 1; };
  // `columns` is contiguous in the input.
  const Axis columns =
      outer.empty() ? Axis{1, 1, 1} : take(std::find_if(outer.begin(), outer.end(), is_dense));
  const Axis rows = outer.empty() ? Axis() : take(outer.end() - 1);
  const bool flips = columns.to_step != 1;

  const bool cuts_rows = rows.size >= columns.size || (!flips && rows.size > 1);
  const Axis& cut = cuts_rows ? rows : columns;
  const int64_t across = cuts_rows ? columns.size : rows.size;
  const int64_t band = round_up(ceil_div(kElementsPerTask / 2, across), flips ? 16 : 1);
  const int64_t bands = ceil_div(cut.size, band);
  int64_t tasks = bands;
  for (const Axis& axis : outer) tasks *= axis.size;
  const int64_t grain = kElementsPerTask / (std::min(band, cut.size) * across);

  return make_step({"transpose"}, [=, &kernels](const Launch& launch) {
    launch.team.for_ranges(tasks, grain, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t start = task % bands * band;
        const int64_t length = std::min(band, cut.size - start);
        const float* x = launch.input(0) + start * cut.from_step;
        float* y = launch.output() + start * cut.to_step;
        int64_t rest = task / bands;
        for (auto axis = outer.rbegin(); axis != outer.rend(); rest /= axis++->size) {
          x += rest % axis->size * axis->from_step;
          y += rest % axis->size * axis->to_step;
        }
        (flips ? kernels.transpose : kernels.copy)(
            x, rows.from_step, y, flips ? columns.to_step : rows.to_step,
            cuts_rows ? length : across, cuts_rows ? across : length);
      }
    });
  });
}

StepPtr bind_concat(const Binding& binding, const Kernels& kernels) {
  return bind_parts(binding, kernels, /*joins=*/true);
}

StepPtr bind_split(const Binding& binding, const Kernels& kernels) {
  return bind_parts(binding, kernels, /*joins=*/false);
}

}  // namespace ferrule::cpu
