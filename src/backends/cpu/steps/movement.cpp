// Transpose, Slice, Expand, Tile and Gather.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"
#include "ops/geometry.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"

namespace ferrule::cpu {
namespace {

struct Axis {
  int64_t size = 1;
  int64_t from_step = 0;
  int64_t to_step = 0;
};

/// A result's axes, without those of size 1, and with neighbours merged where they are contiguous
/// in the input too.
std::vector<Axis> merged_axes(const Shape& to, const Ints& from_strides, int64_t pitch) {
  Ints to_strides = strides_of(to);
  for (size_t i = 0; pitch > 0 && i + 1 < to.size(); ++i)
    to_strides[i] = to_strides[i] / to.back() * pitch;
  std::vector<Axis> axes;
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i] == 1) continue;
    Axis axis{to[i], from_strides[i], to_strides[i]};
    if (!axes.empty() && axes.back().from_step == axis.size * axis.from_step &&
        axes.back().to_step == axis.size * axis.to_step) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

/// Fills a result of shape `to` from the input's elements at `offset` and these strides.
///
/// Two axes make a plane that a kernel copies or transposes; the others, and bands of the plane's
/// longer side, are shared between threads.
StepPtr bind_strided(const Kernels& kernels, std::string_view name, const Shape& to, int64_t offset,
                     const Ints& from_strides, int64_t pitch = 0) {
  std::vector<Axis> outer = merged_axes(to, from_strides, pitch);
  const auto take = [&](std::vector<Axis>::iterator which) {
    const Axis axis = *which;
    outer.erase(which);
    return axis;
  };
  const auto is_dense = [](const Axis& axis) { return axis.from_step == 1; };
  // `columns` is contiguous in the input.
  const auto dense = std::find_if(outer.begin(), outer.end(), is_dense);
  // If the last axis repeats an element, filling it beats transposing.
  const bool fills = !outer.empty() && outer.back().from_step == 0 && outer.back().size >= 16;
  const Axis columns = dense == outer.end() || fills ? Axis{1, 1, 1} : take(dense);
  const Axis rows = outer.empty() ? Axis() : take(outer.end() - 1);
  const bool flips = columns.to_step != 1;
  const auto move = flips ? kernels.transpose : kernels.copy;

  const bool cuts_rows = rows.size >= columns.size || (!flips && rows.size > 1);
  const Axis& cut = cuts_rows ? rows : columns;
  const int64_t across = cuts_rows ? columns.size : rows.size;
  const int64_t band = round_up(ceil_div(kElementsPerTask / 2, across), flips ? 16 : 1);
  const int64_t bands = ceil_div(cut.size, band);
  int64_t tasks = bands;
  for (const Axis& axis : outer) tasks *= axis.size;
  const int64_t grain = kElementsPerTask / (std::min(band, cut.size) * across);

  return make_step({name}, [=](const Launch& launch) {
    launch.team.for_ranges(tasks, grain, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t start = task % bands * band;
        const int64_t length = std::min(band, cut.size - start);
        const float* x = launch.input(0) + offset + start * cut.from_step;
        float* y = launch.output() + start * cut.to_step;
        int64_t rest = task / bands;
        for (auto axis = outer.rbegin(); axis != outer.rend(); rest /= axis++->size) {
          x += rest % axis->size * axis->from_step;
          y += rest % axis->size * axis->to_step;
        }
        move(x, rows.from_step, y, flips ? columns.to_step : rows.to_step,
             cuts_rows ? length : across, cuts_rows ? across : length);
      }
    });
  });
}

/// Gather along the last axis, by indices that are known and have been checked.
StepPtr bind_picks(std::vector<int64_t> indices, int64_t rows, int64_t size) {
  return make_step({"gather"}, [=, indices = std::move(indices)](const Launch& launch) {
    const int64_t count = std::ssize(indices);
    launch.team.for_ranges(rows, kElementsPerTask / count, [&](int64_t row, int64_t last, int) {
      float* y = launch.output() + row * count;
      for (; row < last; ++row) {
        const float* x = launch.input(0) + row * size;
        for (const int64_t index : indices) *y++ = x[index];
      }
    });
  });
}

}  // namespace

StepPtr bind_transpose(const Binding& binding, const Kernels& kernels) {
  const Ints strides = strides_of(binding.input_shape(0));
  Ints permuted = ops::transpose_permutation(binding.node, strides.size());
  for (int64_t& axis : permuted) axis = strides[axis];
  StepPtr step = bind_strided(kernels, "transpose", binding.output_shape(), 0, permuted,
                              binding.output_pitch());
  step->has_pitched_outputs = true;
  return step;
}

StepPtr bind_slice(const Binding& binding, const Kernels& kernels) {
  const auto slices = ops::resolve_slice(binding.rule);
  if (!slices) return nullptr;
  Ints strides = strides_of(binding.input_shape(0));
  int64_t offset = 0;
  std::vector<size_t> cut_axes;
  const Shape from = binding.input_shape(0);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const ops::AxisSlice& slice = (*slices)[axis];
    if (!slice.start.is_constant() || !slice.step.is_constant()) return nullptr;
    offset += slice.start.value() * strides[axis];
    strides[axis] *= slice.step.value();
    if (!slice.is_whole(from[axis])) cut_axes.push_back(axis);
  }
  if (cut_axes.size() == 1 && (*slices)[cut_axes[0]].step.is(1)) {
    const size_t axis = cut_axes[0];
    const int64_t width = product(binding.output_shape(), axis, from.size());
    return bind_partition(
        binding, kernels,
        {false, product(from, 0, axis), product(from, axis, from.size()), {{offset, width}}},
        axis + 1 == from.size());
  }
  return bind_strided(kernels, "copy", binding.output_shape(), offset, strides);
}

StepPtr bind_expand(const Binding& binding, const Kernels& kernels) {
  const Shape to = binding.output_shape();
  return bind_strided(kernels, "copy", to, 0, broadcast_strides(binding.input_shape(0), to));
}

StepPtr bind_tile(const Binding& binding, const Kernels& kernels) {
  const ops::TiledView view(binding.input_shape(0), binding.output_shape());
  return bind_strided(kernels, "copy", view.shape, 0, view.strides);
}

StepPtr bind_gather(const Binding& binding, const Kernels& kernels) {
  const Shape from = binding.input_shape(0);
  const size_t axis = normalize_axis(binding.node.attributes.integer("axis", 0), from.size());
  const int64_t size = from[axis];
  const int64_t inner = product(from, axis + 1, from.size());
  const int64_t count = element_count(binding.input_shape(1));
  const int64_t runs = product(from, 0, axis) * count;
  const DataType type = binding.rule.type(1);
  if (type != DataType::Int64 && type != DataType::Int32) return nullptr;
  if (inner == 1 && runs >= 16 * count && binding.rule.fact(1).constant) {
    std::vector<int64_t> indices = *binding.rule.integers(1);
    for (int64_t& index : indices) index = ops::normalize_index(index, size);
    return bind_picks(std::move(indices), runs / count, size);
  }
  return make_step({"gather"}, [=, &kernels](const Launch& launch) {
    launch.team.for_ranges(runs, kElementsPerTask / inner, [&](int64_t run, int64_t last, int) {
      const float* block = launch.input(0) + run / count * size * inner;
      for (int64_t i = run % count; run < last; ++run) {
        const int64_t index =
            type == DataType::Int64 ? launch.input<int64_t>(1)[i] : launch.input<int32_t>(1)[i];
        const float* x = block + ops::normalize_index(index, size) * inner;
        if (inner == 1) {
          launch.output()[run] = *x;
        } else {
          kernels.copy(x, 0, launch.output() + run * inner, 0, 1, inner);
        }
        if (++i < count) continue;
        i = 0;
        block += size * inner;
      }
    });
  });
}

}  // namespace ferrule::cpu
