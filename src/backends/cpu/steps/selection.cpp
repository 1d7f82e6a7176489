// Where, GatherElements and ArgMax.
#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/batches.h"
#include "backends/cpu/steps/steps.h"
#include "ops/tensor/arguments.h"

namespace ferrule::cpu {
namespace {

/// The steps are constants, so that the compiler vectorizes the loop.
template <int kConditionStep, int kFirstStep, int kSecondStep>
void select_row(const uint8_t* condition, const float* first, const float* second, float* y,
                int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const float a = first[i * kFirstStep];
    const float b = second[i * kSecondStep];
    y[i] = condition[i * kConditionStep] != 0 ? a : b;
  }
}

void select_row_by_one(bool condition, const float* first, int64_t first_step, const float* second,
                       int64_t second_step, float* y, int64_t count) {
  const float* chosen = condition ? first : second;
  if ((condition ? first_step : second_step) == 0) {
    std::fill_n(y, count, *chosen);
  } else {
    std::copy_n(chosen, count, y);
  }
}

}  // namespace

StepPtr bind_where(const Binding& binding) {
  const Shape y = binding.output_shape();
  if (y.empty() || y.back() < 16) return nullptr;
  const Shape outer = leading(y, 1);
  std::array<Ints, 3> strides;
  for (size_t i = 0; i < strides.size(); ++i)
    strides[i] = broadcast_strides(binding.input_shape(i), y);
  const int64_t first_step = strides[1].back();
  const int64_t second_step = strides[2].back();
  constexpr std::array kSelectors{select_row<1, 0, 0>, select_row<1, 0, 1>, select_row<1, 1, 0>,
                                  select_row<1, 1, 1>};
  const auto select = kSelectors.at(2 * first_step + second_step);
  return make_step({"select"}, [=, width = y.back()](const Launch& launch) {
    launch.team.for_ranges(
        element_count(outer), kElementsPerTask / width, [&](int64_t row, int64_t last, int) {
          for (; row < last; ++row) {
            const auto* condition = launch.input<uint8_t>(0) + batch_offset(row, outer, strides[0]);
            const float* first = launch.input(1) + batch_offset(row, outer, strides[1]);
            const float* second = launch.input(2) + batch_offset(row, outer, strides[2]);
            float* to = launch.output() + row * width;
            if (strides[0].back() != 0) {
              select(condition, first, second, to, width);
            } else {
              select_row_by_one(*condition != 0, first, first_step, second, second_step, to, width);
            }
          }
        });
  });
}

StepPtr bind_gather_elements(const Binding& binding, const Kernels& /*kernels*/) {
  if (binding.rule.type(1) != DataType::Int64) return nullptr;
  const Shape from = binding.input_shape(0);
  const Shape y = binding.output_shape();
  const size_t axis = normalize_axis(binding.node.attributes.integer("axis", 0), from.size());
  Ints strides = strides_of(from);
  const int64_t stride = std::exchange(strides[axis], 0);
  const Shape outer = leading(y, 1);
  return make_step({"gather"}, [=, size = from[axis], width = y.back()](const Launch& launch) {
    launch.team.for_ranges(
        element_count(outer), kElementsPerTask / 2 / width, [&](int64_t row, int64_t last, int) {
          for (const int64_t step = strides.back(); row < last; ++row) {
            const float* x = launch.input(0) + batch_offset(row, outer, strides);
            const int64_t* indices = launch.input<int64_t>(1) + row * width;
            float* to = launch.output() + row * width;
            for (int64_t i = 0; i < width; ++i) {
              to[i] = x[i * step + ops::normalize_index(indices[i], size) * stride];
            }
          }
        });
  });
}

StepPtr bind_arg_max(const Binding& binding, const Kernels& kernels) {
  const ir::Attributes& attributes = binding.node.attributes;
  const Shape shape = binding.input_shape(0);
  const size_t axis = normalize_axis(attributes.integer("axis", 0), shape.size());
  const int64_t outer = product(shape, 0, axis);
  const int64_t count = shape[axis];
  const int64_t inner = product(shape, axis + 1, shape.size());
  if (attributes.flag("select_last_index") || count == 0 || count > INT32_MAX) return nullptr;
  if (inner == 1) {
    return make_step({"arg_max"}, [=, &kernels](const Launch& launch) {
      launch.team.for_ranges(outer, kElementsPerTask / count, [&](int64_t row, int64_t last, int) {
        for (; row < last; ++row) {
          const float* x = launch.input(0) + row * count;
          const float most = kernels.largest(x, count);
          const float* found =
              std::isnan(most) ? std::find_if(x, x + count, [](float v) { return std::isnan(v); })
                               : std::find(x, x + count, most);
          launch.output<int64_t>()[row] = found - x;
        }
      });
    });
  }
  constexpr int64_t kChunk = 256;
  const int64_t chunks = ceil_div(inner, kChunk);
  const int64_t grain = kElementsPerTask / (count * std::min(inner, kChunk));
  return make_step({"arg_max"}, [=, &kernels](const Launch& launch) {
    launch.team.for_ranges(outer * chunks, grain, [&](int64_t task, int64_t last, int) {
      std::array<int32_t, kChunk> places{};
      for (; task < last; ++task) {
        const int64_t column = task % chunks * kChunk;
        const int64_t columns = std::min(inner - column, int64_t{kChunk});
        kernels.arg_max_columns(launch.input(0) + task / chunks * count * inner + column, count,
                                inner, columns, places.data());
        std::copy_n(places.begin(), columns,
                    launch.output<int64_t>() + task / chunks * inner + column);
      }
    });
  });
}

}  // namespace ferrule::cpu
