// Elementwise operators defined by a formula for one element. The formula is a generic lambda,
// called with the types of dispatch_family. If it returns bool, the output is Bool.
#pragma once

#include <memory>
#include <optional>

#include "ops/math/rows.h"
#include "ops/math/symbolic.h"
#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {

/// What the shape rule of an elementwise operator needs to know.
struct ElementwiseRule {
  static constexpr size_t kAnyNumber = 0;

  Families families = kNumbers;
  size_t input_count = kAnyNumber;
  symbolic::Formula on_sizes = nullptr;
  /// Before opset 7: the axis of input 0 with which the first axis of input 1 lines up.
  std::optional<int64_t> axis;
  bool gives_bool = false;
  /// Whether an input 1 of rank 1 lines up with axis 1 of input 0, if that has one.
  bool per_channel = false;

  /// The rule of a node with two inputs, which before opset 7 may name an axis.
  static ElementwiseRule of_two(const Node& node, Families families, symbolic::Formula on_sizes);

  void infer(Inference& rule) const;
  /// The output's shape, from those of all inputs.
  Dims output_shape(const Inference& rule) const;
  /// The shape under which an input broadcasts by NumPy's rules.
  Shape aligned_shape(const Call& call, size_t input) const;

  /// The rank of input 1 after trailing axes of size 1 are added to line it up.
  size_t aligned_rank(size_t own, size_t other) const;
};

class Elementwise : public Operator {
 public:
  explicit Elementwise(const ElementwiseRule& rule) : rule_(rule) {}
  void infer(Inference& rule) const override { rule_.infer(rule); }

 protected:
  ElementwiseRule rule_;
};

template <Families kFamilies, class Formula>
class UnaryFormula final : public Elementwise {
 public:
  UnaryFormula(const ElementwiseRule& rule, Formula formula)
      : Elementwise(rule), formula_(formula) {}

  void run(Call& call) const override {
    dispatch_family<kFamilies>(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      auto* y = call.write<decltype(formula_(T{}))>(0);
      for (int64_t i = 0, count = call.input(0).size(); i < count; ++i) y[i] = formula_(x[i]);
    });
  }

 private:
  Formula formula_;
};

/// Writes formula(a, b) to `y`, broadcasting both to its shape.
template <class A, class B, class Y, class Formula>
void combine(const A* a, const Shape& a_shape, const B* b, const Shape& b_shape, Y* y,
             const Shape& shape, const Formula& formula) {
  for_each_broadcast_row(shape, {a_shape, b_shape}, [&](BroadcastRow row) {
    for (int64_t i = 0; i < row.length; ++i) {
      y[row.first + i] = formula(a[row.at(0, i)], b[row.at(1, i)]);
    }
  });
}

/// Folds its inputs from the left. More than two need a formula that keeps their type.
template <Families kFamilies, class Formula>
class BinaryFormula final : public Elementwise {
 public:
  BinaryFormula(const ElementwiseRule& rule, Formula formula)
      : Elementwise(rule), formula_(formula) {}

  void run(Call& call) const override {
    if (call.input_count() == 1) return call.set(0, call.value(0));
    const Tensor& output = call.output(0);
    dispatch_family<kFamilies>(call.input(0).type(), [&]<class T>() {
      using Result = decltype(formula_(T{}, T{}));
      const T* a = call.read<T>(0);
      // Only the last step writes the output, so that it may share the memory of any input.
      Result* partial = call.input_count() > 2 ? call.scratch<Result>(output.size()) : nullptr;
      for (size_t input = 1; input < call.input_count(); ++input) {
        Result* y = input + 1 == call.input_count() ? call.write<Result>(0) : partial;
        combine(a, input == 1 ? call.input(0).shape() : output.shape(), call.read<T>(input),
                rule_.aligned_shape(call, input), y, output.shape(), formula_);
        if constexpr (std::is_same_v<Result, T>) a = partial;
      }
    });
  }

 private:
  Formula formula_;
};

// The functions below avoid std::make_unique, which would instantiate a smart pointer for each
// formula and double the time that their callers take to compile.

template <Families kFamilies = kFloats, class Formula>
std::unique_ptr<Operator> unary(Formula formula, symbolic::Formula on_sizes = nullptr,
                                bool gives_bool = false) {
  const ElementwiseRule rule{kFamilies, 1, on_sizes, std::nullopt, gives_bool};
  return std::unique_ptr<Operator>(new UnaryFormula<kFamilies, Formula>(rule, formula));
}

template <Families kFamilies, class Formula>
std::unique_ptr<Operator> folding(ElementwiseRule rule, Formula formula) {
  rule.families = kFamilies;
  return std::unique_ptr<Operator>(new BinaryFormula<kFamilies, Formula>(rule, formula));
}

template <Families kFamilies = kNumbers, class Formula>
std::unique_ptr<Operator> binary(const Node& node, Formula formula,
                                 symbolic::Formula on_sizes = nullptr) {
  return folding<kFamilies>(ElementwiseRule::of_two(node, kFamilies, on_sizes), formula);
}

}  // namespace ferrule::ops
