#include <algorithm>

#include "base/convert.h"
#include "cpu/machine.h"
#include "cpu/steps/steps.h"
#include "ops/fused/activation.h"

namespace ferrule::cpu {
namespace {

/// A broadcast with neighbouring axes merged wherever both operands allow, to at least two axes.
struct MergedBroadcast {
  MergedBroadcast(const Shape& a, const Shape& b, const Shape& y)
      : shape{1}, a_steps{0}, b_steps{0} {
    const Ints a_strides = broadcast_strides(a, y);
    const Ints b_strides = broadcast_strides(b, y);
    for (size_t axis = 0; axis < y.size(); ++axis) {
      if (y[axis] == 1) continue;
      if (shape.size() == 1 || a_steps.back() != a_strides[axis] * y[axis] ||
          b_steps.back() != b_strides[axis] * y[axis]) {
        push(1, 0, 0);
      }
      shape.back() *= y[axis];
      a_steps.back() = a_strides[axis];
      b_steps.back() = b_strides[axis];
    }
    if (shape.size() == 1) push(1, 1, 1);
  }

  void push(int64_t size, int64_t a_step, int64_t b_step) {
    shape.push_back(size);
    a_steps.push_back(a_step);
    b_steps.push_back(b_step);
  }

  /// Computes elements [begin, end) of the result.
  void run(const Kernels& kernels, BinaryOp op, const float* a, const float* b, float* y,
           int64_t begin, int64_t end) const {
    const size_t last = shape.size() - 1;
    const int64_t width = shape[last];
    while (begin < end) {
      int64_t a_at = 0;
      int64_t b_at = 0;
      for (int64_t axis = std::ssize(shape) - 1, rest = begin; axis > 0; rest /= shape[axis--]) {
        a_at += rest % shape[axis] * a_steps[axis];
        b_at += rest % shape[axis] * b_steps[axis];
      }
      const int64_t columns = std::min(width - begin % width, end - begin);
      const int64_t rows_left = shape[last - 1] - begin / width % shape[last - 1];
      const int64_t rows = columns < width ? 1 : std::min(rows_left, (end - begin) / width);
      kernels.binary(op, {a + a_at, a_steps[last - 1], a_steps[last] == 0},
                     {b + b_at, b_steps[last - 1], b_steps[last] == 0}, y + begin, rows, columns);
      begin += rows * columns;
    }
  }

  Shape shape;
  Ints a_steps;
  Ints b_steps;
};

BinaryOp binary_op_of(const ir::Node& node) {
  if (node.is("Sub")) return BinaryOp::Sub;
  if (node.is("Mul")) return BinaryOp::Mul;
  if (node.is("Div")) return BinaryOp::Div;
  if (node.is("Min")) return BinaryOp::Min;
  if (node.is("Max")) return BinaryOp::Max;
  return node.is("PRelu") ? BinaryOp::PRelu : BinaryOp::Add;
}

/// Splits `count` elements between threads, on cache lines.
void for_element_ranges(Team& team, int64_t count, int64_t grain,
                        FunctionRef<void(int64_t, int64_t)> body) {
  constexpr int64_t kLine = 16;
  team.for_ranges(ceil_div(count, kLine), grain / kLine, [&](int64_t first, int64_t last, int) {
    body(first * kLine, std::min(last * kLine, count));
  });
}

}  // namespace

StepPtr bind_activation(const Binding& binding, const Kernels& kernels) {
  const auto activation = ops::activation_of(binding.node, [&](size_t input) {
    const bool is_single =
        binding.rule.has(input) && element_count(binding.input_shape(input)) == 1;
    const Tensor* value = is_single ? binding.rule.constant(input) : nullptr;
    return value == nullptr ? std::nullopt : std::optional(element_as<float>(*value));
  });
  if (!activation) return nullptr;
  const int64_t count = element_count(binding.output_shape());
  return make_step({"activation", 0, 1}, [&kernels, count, f = *activation](const Launch& launch) {
    for_element_ranges(launch.team, count, kElementsPerTask, [&](int64_t begin, int64_t end) {
      kernels.activate(f, launch.input(0) + begin, launch.output() + begin, end - begin);
    });
  });
}

StepPtr bind_binary(const Binding& binding, const Kernels& kernels) {
  if (binding.rule.input_count() != 2 || binding.rule.type(1) != DataType::Float32) return nullptr;
  const Shape a = binding.input_shape(0);
  const Shape b = binding.input_shape(1);
  if (binding.node.opset < 7 && a != b) return nullptr;  // Broadcasting had other rules.
  const Shape y = binding.output_shape();
  return make_step(
      {"binary", 0, 0b11}, [&kernels, op = binary_op_of(binding.node), count = element_count(y),
                            merged = MergedBroadcast(a, b, y)](const Launch& launch) {
        for_element_ranges(launch.team, count, kElementsPerTask, [&](int64_t begin, int64_t end) {
          merged.run(kernels, op, launch.input(0), launch.input(1), launch.output(), begin, end);
        });
      });
}

}  // namespace ferrule::cpu
